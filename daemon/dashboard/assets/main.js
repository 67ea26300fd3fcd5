// The entry point, which routes by URL path. `/approve/ID` and `/sign/ID` are standalone and need no session.
import { fetchJson, logIn } from "./api.js";
import { createApprovalView, fetchApproval } from "./approval.js";
import { createSnippet } from "./copy.js";
import { createElement } from "./dom.js";
import { createRequestView } from "./request.js";
import { showDashboard } from "./shell.js";
import { createBrandLink, createEmptyState, createNotice, renderError } from "./ui.js";

const POLL_MS = 1000;

const [, page, id] = location.pathname.split("/");
try {
  if (page === "approve") await showApproval();
  else if (page === "sign") await showRequest();
  else await startDashboard();
} catch (error) {
  showStandalonePage("This link does not work", createElement("div.card", renderError(error)));
}

async function startDashboard() {
  if (page === "login") {
    const code = location.hash.slice(1);
    history.replaceState(null, "", "/");
    // A rejected login code is ignored if the browser already has a valid session.
    await logIn(code).catch((error) => fetchJson("/v1/status").catch(() => Promise.reject(error)));
  }
  showDashboard(showSignedOut);
}

function showSignedOut() {
  if (document.querySelector(".solo")) return;
  const hint = "Run this on the machine that runs Companion. It opens a link that signs this browser in.";
  showStandalonePage(
    "Sign in",
    createElement(
      "div.card",
      createEmptyState("lock", "The dashboard is private", hint),
      createSnippet("companion dashboard"),
    ),
  );
}

async function showApproval() {
  const { element, updateApproval } = createApprovalView(await fetchApproval(id));
  showStandalonePage("An agent asks for your approval", element);
  // Polling errors are ignored. If the daemon is unavailable, submitting a decision reports that.
  setInterval(() => fetchApproval(id).then(updateApproval, () => {}), POLL_MS);
}

async function showRequest() {
  /** @type {Api.OwnerRequest} */
  const request = await fetchJson(`/v1/requests/${id}`);
  const renderCompletion = () =>
    createNotice(
      "good",
      createElement("strong", "Done. "),
      "You can close this page and go back to where you started.",
    );
  showStandalonePage(request.title, createElement("div.card", createRequestView(request, renderCompletion, setTitle)));
}

/**
 * @param {string} title
 * @param {Child} content
 */
function showStandalonePage(title, content) {
  document.body.replaceChildren(
    createElement(
      "div.solo",
      createElement("header", createBrandLink()),
      createElement("main.stack", createElement("h1"), content),
    ),
  );
  setTitle(title);
}

/** @param {string} title */
function setTitle(title) {
  document.title = `${title} · Companion`;
  document.querySelector("h1")?.replaceChildren(title);
}
