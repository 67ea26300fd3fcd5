// The Workers page: starts workers, and shows the selected one's transcript and controls.
import { callTool, fetchJson, fetchTree, generateOperationKey, runOperation } from "../api.js";
import { createButton, openDialog } from "../controls.js";
import { createElement, patchChildren } from "../dom.js";
import { formatCount } from "../format.js";
import {
  appendUnit,
  createCheckbox,
  createForm,
  createInput,
  createNewAgentFields,
  createSelect,
  createTextarea,
  openFormDialog,
} from "../forms.js";
import { requestRefresh } from "../live.js";
import { readQuery, writeQuery } from "../query.js";
import { openCloseWorkerDialog, requestRefund, sumSubtree } from "../refund.js";
import {
  createBadge,
  createEmptyState,
  createHeading,
  createListItem,
  createNotice,
  renderAmounts,
  renderMessage,
  renderUntrustedText,
} from "../ui.js";

const INTERRUPTIBLE_STATES = ["starting", "running", "awaiting_approval"];

/**
 * @param {Api.DaemonStatus} status
 * @returns {Page}
 */
export function createWorkersPage(status) {
  let selectedName = readQuery().node;
  /** @type {ReturnType<typeof createWorkerPanel> | undefined} */
  let panel;
  const workerList = createElement("ul.list");
  const panelContainer = createElement("div.stack");
  const hint = "A worker is a model that does one task with a small budget of its own.";
  const emptyState = createElement("div.card", createEmptyState("worker", "No workers yet", hint));
  const splitView = createElement(
    "div.split.reverse",
    { hidden: true },
    createElement("section.card", { "aria-label": "All workers" }, workerList),
    panelContainer,
  );

  /** @param {string} name */
  function selectWorker(name) {
    selectedName = name;
    writeQuery("/workers", { node: name });
    requestRefresh();
  }

  /** @param {Api.WorkerSummary} worker */
  function renderWorkerRow({ name, task, state }) {
    const attributes = {
      type: "button",
      "aria-current": name === panel?.name && "true",
      onclick: () => selectWorker(name),
    };
    const parts = { key: name, title: name, description: createElement("div.clip", task), end: createBadge(state) };
    return createListItem(parts, "button", attributes);
  }

  const startButton = createButton("Start a task", () => openStartTaskDialog(status, selectWorker), ".primary");
  return {
    content: [
      createHeading("Workers", "Give a task and a budget to a model, and watch it work.", startButton),
      emptyState,
      splitView,
    ],
    async refresh() {
      const { workers } = await callTool("listWorkers");
      const worker = workers.find(({ name }) => name === (selectedName ?? panel?.name)) ?? workers.at(0);
      [emptyState.hidden, splitView.hidden] = [Boolean(worker), !worker];
      if (!worker) return;
      if (panel?.name !== worker.name) panelContainer.replaceChildren((panel = createWorkerPanel(worker.name)).element);
      patchChildren(workerList, workers.map(renderWorkerRow));
      await panel.updateWorker(worker);
    },
  };
}

/** @param {string} nodeId */
function createWorkerPanel(nodeId) {
  const header = createElement("div.stack");
  const result = createElement("div.stack");
  const log = createElement("div.transcript.stack", { role: "log", "aria-label": "Transcript", tabindex: 0 });
  const messageForm = createForm(
    createInput("Message", "message", { required: true, spellcheck: "true" }),
    "Send",
    async ({ message }, element) => {
      await callTool("messageWorker", { nodeId, message });
      element.reset();
      requestRefresh();
    },
    { inline: true },
  );

  /** @param {Api.WorkerSummary} worker */
  async function updateWorker(worker) {
    /** @type {[{ items: Api.TranscriptEntry[] }, Api.TreePage] | []} */
    const [transcript, tree] = worker.nodeId
      ? await Promise.all([fetchJson(`/v1/workers/${nodeId}/transcript`), fetchTree(nodeId)])
      : [];
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    patchChildren(header, renderWorkerSummary(worker, tree && sumSubtree(tree)));
    patchChildren(log, transcript?.items.map(renderTranscriptEntry));
    patchChildren(result, worker.output !== null && renderUntrustedText("The worker's result", worker.output));
    messageForm.hidden = worker.state === "closed";
    if (isAtEnd) requestAnimationFrame(() => log.scrollTo(0, log.scrollHeight));
  }

  const element = createElement(
    "section.card.stack",
    { "aria-label": "The chosen worker" },
    header,
    log,
    result,
    messageForm,
  );
  return { name: nodeId, element, updateWorker };
}

/**
 * @param {Api.WorkerSummary} worker
 * @param {ReturnType<typeof sumSubtree>} [subtree] The total balances of the worker and its descendants.
 */
function renderWorkerSummary({ name: nodeId, state, model, usage, error }, subtree) {
  const usageParts = [
    model,
    formatCount(usage.modelCalls, "call"),
    formatCount(usage.inputTokens + usage.outputTokens, "model token"),
  ];
  const hasRemainder = state === "closed" && Boolean(subtree?.vaultCount);
  return [
    createElement(
      "header.row.spread",
      createElement("div.row", createElement("h2", nodeId), createBadge(state)),
      createElement(
        "div.row",
        INTERRUPTIBLE_STATES.includes(state) &&
          createButton("Stop", () => callTool("interruptWorker", { nodeId }).finally(requestRefresh), ".danger"),
        state !== "closed" && createButton("Close and refund", () => openCloseWorkerDialog(nodeId)),
        hasRemainder && createButton("Retry the refund", () => requestRefund(nodeId), ".primary"),
      ),
    ),
    createElement(
      "div.row.spread",
      createElement("span.muted", usageParts.join(" · ")),
      subtree && createElement("div.row", "Left:", renderAmounts(subtree.balancesDisplay)),
    ),
    subtree && hasRemainder && createNotice("warning", `Funds remain in ${formatCount(subtree.vaultCount, "vault")}.`),
    state === "awaiting_approval" &&
      createNotice("warning", createElement("a", { href: "/approvals" }, "It waits for your approval.")),
    error && createNotice(state === "failed" ? "danger" : "neutral", error),
  ];
}

/** @param {Api.TranscriptEntry} entry */
function renderTranscriptEntry(entry) {
  if (entry.type !== "tool") {
    const [tone, speaker] = entry.type === "model" ? ["neutral", "The model"] : ["good", "To the worker"];
    return (
      entry.text &&
      createElement(`div.said.${tone}`, createElement("span.muted.small", speaker), createElement("p", entry.text))
    );
  }
  return createElement(
    "details",
    createElement(
      "summary",
      "Called ",
      createElement("code", entry.call.name),
      " ",
      entry.isError && createBadge("failed"),
    ),
    renderUntrustedText("Arguments", entry.call.arguments),
    renderUntrustedText("Result", entry.result),
  );
}

/**
 * @param {Api.DaemonStatus} status
 * @param {(name: string) => void} onStarted
 */
async function openStartTaskDialog({ assets: [{ symbol: asset }] }, onStarted) {
  const { ready, missing, models } = await callTool("getWorkerSetup");
  if (!ready) {
    const problems = missing.map((problem) => createNotice("warning", renderMessage(problem)));
    return void openDialog(
      "Workers are not set up",
      problems,
      createElement("p", renderMessage("`companion doctor` checks again.")),
    );
  }
  const fields = [
    createTextarea("Task", "task", { required: true, rows: 5, hint: "It sees only this, so say all that it needs." }),
    createNewAgentFields(asset),
    createSelect("Model", "model", models),
    createCheckbox("It may start workers of its own", "delegates"),
  ];
  // One `operationKey` per dialog, so that resubmitting the form cannot fund a second worker.
  const operationKey = generateOperationKey();
  openFormDialog("Start a task", fields, "Start", async ({ task, name = "", model, amount, delegates }) => {
    const restrictions = delegates && { capabilities: ["pay", "delegate", "restrict", "reclaim"] };
    await runOperation("spawnChild", {
      operationKey,
      task,
      name,
      model,
      asset,
      amount: appendUnit(amount, asset),
      restrictions,
    });
    onStarted(name);
  });
}
