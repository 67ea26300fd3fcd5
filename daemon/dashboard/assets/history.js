// Renders an activity item as a list row and as a receipt dialog.
import { callTool } from "./api.js";
import { createButton, openDialog } from "./controls.js";
import { createCopyableHex } from "./copy.js";
import { createElement } from "./dom.js";
import { formatDateTime, formatDestination, formatIdentifier, formatRelativeTime, isZeroAmount } from "./format.js";
import {
  createBadge,
  createListItem,
  createNotice,
  createPropertyList,
  getStateTone,
  renderAmount,
  renderError,
  renderUntrustedText,
} from "./ui.js";

/** @type {Record<string, [string, import("./icons.js").Icon]>} Title and icon, by tool or chain event name. */
const KINDS = {
  purchaseService: ["Purchase", "out"],
  fetchPaid: ["Purchase", "out"],
  purchased: ["Purchase", "out"],
  inference: ["Model call", "out"],
  sendPayment: ["Payment", "out"],
  paid: ["Payment", "out"],
  createChildVault: ["New sub-agent", "tree"],
  spawned: ["New sub-agent", "tree"],
  spawnChild: ["New worker", "worker"],
  allocateCapital: ["Top-up", "tree"],
  allocated: ["Top-up", "tree"],
  tightenPolicy: ["Limits tightened", "shield"],
  revokeSubtree: ["Revoked", "shield"],
  reclaimAssets: ["Taken back", "in"],
  reclaimed: ["Taken back", "in"],
  swap: ["Swap", "swap"],
  openPosition: ["Position opened", "swap"],
  increasePosition: ["Position increased", "swap"],
  collectFees: ["Fees collected", "swap"],
  closePosition: ["Position closed", "swap"],
  created: ["Budget created", "tree"],
  funded: ["Deposit", "in"],
  received: ["Received", "in"],
  withdrawn: ["Withdrawal", "control"],
  paused: ["Paused", "pause"],
  resumed: ["Resumed", "play"],
};

/** @param {Api.ActivityItem} activity */
export const isPayment = ({ kind }) => KINDS[kind]?.[1] === "out";

/**
 * Returns the item's `status`, or `refunded` or `not_delivered` for a confirmed payment to which one of them applies.
 * @param {Api.ActivityItem} activity
 */
export function getActivityState({ status, refunded, delivery, transactionHash }) {
  if (status !== "confirmed") return status;
  if (refunded) return "refunded";
  return delivery === "not_delivered" && transactionHash ? delivery : status;
}

/** @param {Api.ActivityItem} activity */
export function renderActivityRow(activity) {
  const { kind, node, time, serviceId, name, error } = activity;
  const state = getActivityState(activity);
  const subject = serviceId ?? name ?? formatDestination(activity);
  const key = [activity.type, time, node, kind, activity.operationKey ?? activity.transactionHash].join();
  const parts = {
    key,
    iconName: state === "refused" ? "refused" : (KINDS[kind]?.[1] ?? "control"),
    title: [getActivityTitle(activity), subject && createElement("span.muted", ` · ${subject}`)],
    description: [`${node} · ${formatRelativeTime(time)}`, error && createElement("div.clip", error.message)],
    end: [renderMovedAmounts(activity), state !== "confirmed" && createBadge(state)],
  };
  const tone = state === "confirmed" ? "neutral" : getStateTone(state);
  return createListItem(parts, `button.${tone}`, { type: "button", onclick: () => openReceipt(activity) });
}

/** @param {Api.ActivityItem} activity */
function renderMovedAmounts({ amountDisplay, amount0Display, amount1Display }) {
  const displays = amount0Display ? [amount0Display, amount1Display] : [amountDisplay];
  return displays.map((display) => display && !isZeroAmount(display) && createElement("div", renderAmount(display)));
}

/** @param {Api.ActivityItem} activity */
function getActivityTitle({ kind }) {
  return KINDS[kind]?.[0] ?? formatIdentifier(kind);
}

/** @param {Api.ActivityItem} activity */
function openReceipt(activity) {
  const { error, transactionHash, recipient, counterparty, url, approvalId, operationKey } = activity;
  const content = createElement("div.stack");
  openDialog(
    getActivityTitle(activity),
    createElement(
      "div.row.spread",
      createElement("div.figure", renderMovedAmounts(activity)),
      createBadge(getActivityState(activity)),
    ),
    error && createNotice("warning", error.message),
    createPropertyList([
      ["Agent", activity.node],
      ["Asked for by", activity.caller],
      ["Time", formatDateTime(activity.time)],
      ["Sub-agent", activity.name],
      ["To", recipient && createElement("code", recipient)],
      ["Other side", counterparty && createElement("code", counterparty)],
      ["For", url && createElement("code", url)],
      ["Received", activity.amountOutDisplay && renderAmount(activity.amountOutDisplay)],
      ["Content", activity.delivery && formatIdentifier(activity.delivery)],
      [
        "Approval",
        approvalId &&
          createElement("a", { href: `/approve/${approvalId}` }, formatIdentifier(activity.approvalState ?? "open")),
      ],
      ["Transaction", transactionHash && createCopyableHex(transactionHash, activity.explorerUrl)],
      ["Block", transactionHash && `${activity.blockNumber}${activity.final === false ? " (not final yet)" : ""}`],
    ]),
    operationKey && renderUntrustedText("The agent's own label", operationKey),
    content,
  );
  if (activity.httpStatus) showContent(activity, content).catch((error) => content.replaceChildren(renderError(error)));
}

/**
 * @param {Api.ActivityItem} activity
 * @param {HTMLElement} container
 */
async function showContent({ operationKey, node, caller, createdAt }, container) {
  const args = { operationKey, as: caller ?? node };
  const operation = await callTool("getOperationStatus", args);
  // An `operationKey` is scoped to its caller, so the root may have used this one for a different operation.
  if (operation.node !== node || operation.createdAt !== createdAt) return;
  if (operation.truncated)
    container.before(createNotice("warning", "The content is truncated: only its start was kept."));
  if (operation.contentEncoding)
    return container.replaceChildren(
      createNotice("neutral", `The content is ${operation.contentSize} bytes that are not text.`),
    );
  let text = "";
  /** @param {Partial<Api.Content>} chunk */
  function appendChunk({ content = "", contentEncoding, nextOffset: offset }) {
    text += contentEncoding ? "" : content;
    const moreButton = offset
      ? createButton("Show more", async () => appendChunk(await callTool("readContent", { ...args, offset })))
      : null;
    container.replaceChildren(
      createElement(
        "div.stack",
        renderUntrustedText("What the seller sent", text),
        moreButton && createElement("div.row", moreButton),
      ),
    );
  }
  appendChunk(operation);
}
