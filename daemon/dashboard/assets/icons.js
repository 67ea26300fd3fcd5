// Outline icons as SVG paths in a 24 × 24 view box.
import { createSvgElement } from "./dom.js";

const CIRCLE_PATH = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";

const PATHS = {
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  tree: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  activity: "M3 12h4l3-7l4 14l3-7h4",
  done: `${CIRCLE_PATH}M8.5 12.5l2.5 2.5l4.5-5.5`,
  worker: "M4 5h16v14H4zM8 10l2.5 2L8 14M13 15h3",
  swap: "M4 8h15l-4-4M20 16H5l4 4",
  shield: "M12 3l7 3v6c0 4-3 7-7 9c-4-2-7-5-7-9V6z",
  control: "M4 7h9M17 7h3M4 17h3M11 17h9M13 4v6h4V4zM7 14v6h4v-6z",
  plug: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  search: "M11 4a7 7 0 1 0 0 14a7 7 0 0 0 0-14M16 16l5 5",
  pause: "M9 5v14M15 5v14",
  play: "M7 5l12 7l-12 7z",
  alert: `${CIRCLE_PATH}M12 7.5v5.5M12 16.5v.01`,
  info: `${CIRCLE_PATH}M12 11v5.5M12 7.5v.01`,
  clock: `${CIRCLE_PATH}M12 7v5l3 2`,
  refused: `${CIRCLE_PATH}M6 6l12 12`,
  out: "M7 17L17 7M9 7h8v8",
  in: "M17 7L7 17M15 17H7V9",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  tick: "M5 13l4 4L19 7",
  close: "M6 6l12 12M18 6L6 18",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export const createIcon = (name) =>
  createSvgElement(
    "svg.icon",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    createSvgElement("path", { d: PATHS[name] }),
  );
