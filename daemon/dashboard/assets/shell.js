// The layout of the signed-in pages: routing, navigation, the toolbar, banners, and refreshing the current page.
import { startAction } from "./actions.js";
import { fetchJson, hasCode, logOut } from "./api.js";
import { createButton } from "./controls.js";
import { createElement, patchChildren } from "./dom.js";
import { formatNetworkName } from "./format.js";
import { createIcon } from "./icons.js";
import { requestRefresh, startRefreshLoop } from "./live.js";
import { createActivityPage } from "./pages/activity.js";
import { createApprovalsPage } from "./pages/approvals.js";
import { createConnectPage } from "./pages/connect.js";
import { createControlPage } from "./pages/control.js";
import { createGuardrailsPage } from "./pages/guardrails.js";
import { createLookupPage } from "./pages/lookup.js";
import { createOverviewPage } from "./pages/overview.js";
import { createPositionsPage } from "./pages/positions.js";
import { createSetupPage } from "./pages/setup.js";
import { createTreePage } from "./pages/tree.js";
import { createWorkersPage } from "./pages/workers.js";
import { createBrandLink, createEmptyState, createHeading, createNotice, renderError, renderMessage } from "./ui.js";

/**
 * @typedef {object} Route
 * @property {string} path
 * @property {string} title
 * @property {import("./icons.js").Icon} iconName
 * @property {(status: Api.DaemonStatus) => Page} createPage
 * @property {boolean} [isRootless] Whether the page works before a root exists.
 */

/** @type {Route[]} */
const ROUTES = [
  { path: "/", title: "Overview", iconName: "overview", createPage: createOverviewPage },
  { path: "/tree", title: "Tree", iconName: "tree", createPage: createTreePage },
  { path: "/activity", title: "Activity", iconName: "activity", createPage: createActivityPage },
  { path: "/approvals", title: "Approvals", iconName: "done", createPage: createApprovalsPage },
  { path: "/workers", title: "Workers", iconName: "worker", createPage: createWorkersPage },
  { path: "/positions", title: "Positions", iconName: "swap", createPage: createPositionsPage },
  { path: "/guardrails", title: "Guardrails", iconName: "shield", createPage: createGuardrailsPage },
  { path: "/control", title: "Control", iconName: "control", createPage: createControlPage },
  { path: "/setup", title: "Setup", iconName: "play", createPage: createSetupPage, isRootless: true },
  { path: "/connect", title: "Connect", iconName: "plug", createPage: createConnectPage, isRootless: true },
  { path: "/lookup", title: "Look up", iconName: "search", createPage: createLookupPage, isRootless: true },
];

/** @type {Record<string, string>} Banner text by the root's `state`. */
const INACTIVE_STATE_MESSAGES = {
  paused: "Everything is paused. No agent can move money until you resume.",
  expired: "The mandate has expired, so no agent can move money. Extend it under Control.",
  exited: "This tree has ended for good. For a new budget, start a daemon with another `--home`.",
};

/** The kinds of warning that stop every payment, and so show on every page. */
const OUTAGE_KINDS = ["chain", "journal", "guardrails_damaged"];

const STALE_DATA_MESSAGE =
  "What you see may be out of date. The contracts still enforce your limits, and recover.html can still pause.";

/** @param {() => void} onSignedOut Called when the daemon rejects the session with `UNAUTHORIZED`. */
export function showDashboard(onSignedOut) {
  const toolbar = createElement("div.row");
  const sidebar = createElement("nav.sidebar", { "aria-label": "Pages" });
  const banners = createElement("div.stack", { role: "status" });
  const content = createElement("div.stack");
  const skipLink = createElement("a.skip", { href: "#content" }, "Skip to the content");
  const main = createElement("main.stack", { id: "content", tabindex: -1 }, banners, content);
  const shell = createElement(
    "div.shell",
    createElement("header.topbar", skipLink, createBrandLink(), toolbar),
    sidebar,
    main,
  );
  /** @type {{ key: string, page: Page } | undefined} */
  let currentPage;
  let navigationCount = 0;

  /** @param {Api.DaemonStatus} status */
  async function showPage(status) {
    const route = ROUTES.find(({ path }) => path === location.pathname.replace(/(?<=.)\/.*/, "")) ?? ROUTES[0];
    const isUsable = Boolean(route.isRootless ?? status.rootId);
    const key = `${navigationCount} ${isUsable}`;
    document.title = `${status.waitingApprovals > 0 ? `(${status.waitingApprovals}) ` : ""}${route.title} · Companion`;
    patchChildren(toolbar, renderToolbar(status));
    patchChildren(sidebar, renderNavigation(status, route));
    if (currentPage?.key === key) return currentPage.page.refresh?.(status);
    const page = isUsable ? route.createPage(status) : createNoRootPage(route, status);
    currentPage = { key, page };
    try {
      await page.refresh?.(status);
    } finally {
      content.replaceChildren(createElement("div.stack", page.content));
      if (!shell.isConnected) document.body.replaceChildren(shell);
      sidebar.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
      scrollTo(0, 0);
      if (navigationCount > 0) content.querySelector("h1")?.focus({ preventScroll: true });
    }
  }

  startRefreshLoop(async () => {
    try {
      const status = await fetchJson("/v1/status");
      await showPage(status);
      patchChildren(banners, renderBanners(status));
    } catch (error) {
      if (hasCode(error, "UNAUTHORIZED")) {
        currentPage = undefined;
        return onSignedOut();
      }
      patchChildren(
        banners,
        renderError(error),
        hasCode(error, "DAEMON_UNAVAILABLE") && currentPage && createNotice("neutral", STALE_DATA_MESSAGE),
      );
      if (!shell.isConnected) document.body.replaceChildren(shell);
    }
  });

  function handleNavigation() {
    navigationCount += 1;
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    requestRefresh();
  }

  addEventListener("popstate", handleNavigation);
  skipLink.onclick = (event) => {
    event.preventDefault();
    main.focus();
  };
  addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a");
    if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (link.origin !== location.origin || !ROUTES.some(({ path }) => path === link.pathname)) return;
    event.preventDefault();
    history.pushState(null, "", link.href);
    handleNavigation();
  });
}

/** @param {Api.DaemonStatus} status */
function renderToolbar({ network, state, rootId }) {
  return [
    createElement(
      "span.badge.neutral",
      network === "dev" ? formatNetworkName(network) : `${formatNetworkName(network)} testnet`,
    ),
    state === "paused"
      ? createButton([createIcon("play"), "Resume"], () => startAction({ action: "resume" }), ".primary")
      : state === "active" &&
        createButton([createIcon("pause"), "Pause all"], () => startAction({ action: "pause" }), ".danger"),
    // "Sign out" is otherwise on the Control page, which needs a root.
    !rootId && createButton("Sign out", logOut),
  ];
}

/**
 * @param {Api.DaemonStatus} status
 * @param {Route} currentRoute
 */
function renderNavigation({ rootId, waitingApprovals }, currentRoute) {
  const routes = ROUTES.filter((route) => route.path !== "/setup" || !rootId || route === currentRoute);
  return routes.map(({ path, title, iconName }) => [
    (path === "/guardrails" || path === "/connect") && createElement("hr"),
    createElement(
      "a",
      { href: path, "data-key": path, "aria-current": path === currentRoute.path && "page" },
      createIcon(iconName),
      title,
      path === "/approvals" && waitingApprovals > 0 && createElement("span.badge.warning", String(waitingApprovals)),
    ),
  ]);
}

/**
 * Renders the notices that every page shows: outages, an inactive root, and read-only mode.
 * @param {Api.DaemonStatus} status
 */
function renderBanners({ state, rootId, writesEnabled, warnings }) {
  const outages = warnings.filter(({ kind }) => OUTAGE_KINDS.includes(kind));
  const readOnlyMessage = "The daemon is read-only, so agents cannot spend. Restart it with `--enable-sepolia-writes`.";
  return [
    outages.map(({ message }) => createNotice("danger", renderMessage(message))),
    state && INACTIVE_STATE_MESSAGES[state] && createNotice("warning", renderMessage(INACTIVE_STATE_MESSAGES[state])),
    rootId && !writesEnabled && createNotice("info", renderMessage(readOnlyMessage)),
  ];
}

/**
 * @param {Route} route
 * @param {Api.DaemonStatus} status
 * @returns {Page}
 */
function createNoRootPage({ title, iconName }, { warnings }) {
  const hint = "Put a little money in a vault that you own, and decide how much of it your agents may spend.";
  const setupLink = createElement("a.button.primary", { href: "/setup" }, "Set up a budget");
  const body = warnings.some(({ kind }) => kind === "chain")
    ? createEmptyState(
        "alert",
        "Waiting for the chain",
        "This page fills in once it can be read. `companion doctor` can help.",
      )
    : createEmptyState(iconName, "No budget yet", hint, setupLink);
  return {
    content: [
      createHeading(title, "Money for your AI agents, inside limits that you set."),
      createElement("div.card", body),
    ],
  };
}
