// The commands that the manual tells a reader to type.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { REPOSITORY } from "./process.mjs";

export const readPage = (name) => readFileSync(join(REPOSITORY, "docs", name), "utf8");

/** The text of each fenced block of a language, below one second-level heading. */
export function listCodeBlocks(page, heading, language) {
  const section = readPage(page)
    .split(/^## /m)
    .find((text) => text.startsWith(`${heading}\n`));
  return [...section.matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, "gs"))].map(([, text]) => text.trim());
}

/** The shell commands of a section, in order. */
export function listCommands(page, heading) {
  return listCodeBlocks(page, heading, "sh").flatMap((block) => block.split("\n").map((line) => line.trim()));
}
