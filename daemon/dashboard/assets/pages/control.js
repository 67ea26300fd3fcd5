// The Control page: every owner action, and the tree's deposits and addresses.
import * as ownerActions from "../actions.js";
import { fetchTree, logOut } from "../api.js";
import { createButton } from "../controls.js";
import { createCopyableAddress } from "../copy.js";
import { createElement, patchChildren } from "../dom.js";
import { formatNetworkName, truncateEther } from "../format.js";
import { createCard, createHeading, createList, createListItem, createPropertyList, renderAmount } from "../ui.js";

/** @returns {Page} */
export function createControlPage() {
  const body = createElement("div.split");
  return {
    content: [
      createHeading("Control", "Each of these shows what it will do, and then needs your wallet's signature."),
      body,
    ],
    async refresh(status) {
      const tree = await fetchTree();
      patchChildren(
        body,
        createElement("div.stack", renderOwnerActions(status)),
        createElement("div.stack", renderBudgetCard(status, tree), createRecoveryCard()),
      );
    },
  };
}

/**
 * @param {string} title
 * @param {[string, string, string, () => unknown][]} rows Each action's title, description, button label and handler.
 * @param {string} [classSelector]
 */
function createActionGroup(title, rows, classSelector) {
  const items = rows.map(([title, description, label, task]) => {
    const end = createButton(label, task, classSelector, {
      "aria-label": title.startsWith(label) ? title : `${label}: ${title}`,
    });
    return createListItem({ title, description, end });
  });
  return createCard(title, createList(items));
}

/** @param {Api.DaemonStatus} status */
function renderOwnerActions(status) {
  const [pauseTree, resumeTree] = ["pause", "resume"].map((action) => () => ownerActions.startAction({ action }));
  return [
    createActionGroup("Money", [
      ["Add funds", "Deposit tokens, or ether for network fees.", "Add", () => ownerActions.openFundDialog(status)],
      ["Withdraw", "Take tokens out of any vault.", "Withdraw", () => ownerActions.openWithdrawDialog()],
      ["Capital limit", "The most that you can ever have deposited.", "Change", ownerActions.openLimitDialog],
    ]),
    createActionGroup("Rules", [
      [
        "Mandate",
        "What agents may do, how much, and when they must ask you.",
        "Change",
        () => ownerActions.openMandateDialog(status),
      ],
      [
        "Trading pool",
        "The one pool that agents may trade in, and at what prices.",
        "Change",
        () => ownerActions.openPoolDialog(status),
      ],
      ["Name", "An ENS name for the tree, under which every agent gets one.", "Change", ownerActions.openNameDialog],
      [
        "Deploy contracts",
        "Any that this network lacks, with the demo token.",
        "Deploy",
        () => ownerActions.startAction({ action: "deploy" }),
      ],
    ]),
    createActionGroup(
      "Stopping",
      [
        status.state === "paused"
          ? ["Resume all agents", "Let them act again.", "Resume", resumeTree]
          : ["Pause all agents", "No money moves until you resume.", "Pause", pauseTree],
        ["Revoke an agent", "End one agent and all below it for good.", "Revoke", ownerActions.openRevokeDialog],
        [
          "Replace the operator",
          "After a lost or stolen key. Every sub-agent ends.",
          "Replace",
          ownerActions.openRebindDialog,
        ],
        ["Exit", "End the tree and send all that it holds to you.", "Exit", ownerActions.openExitDialog],
      ],
      ".danger",
    ),
  ];
}

/**
 * @param {Api.DaemonStatus} status
 * @param {Api.TreePage} tree
 */
function renderBudgetCard(status, tree) {
  const rows = createPropertyList([
    ["Deposited", renderAmount(tree.netDepositsDisplay)],
    ["Capital limit", renderAmount(tree.capitalLimitDisplay)],
    ["Owner", createCopyableAddress(tree.owner, status)],
    ["Operator", createCopyableAddress(tree.operator, status)],
    ["Fee balance", truncateEther(status.operatorGasDisplay)],
    ["Network", `${formatNetworkName(status.network)} (${status.chainId})`],
    ["Controller", createCopyableAddress(status.controller, status)],
    ["Tree id", tree.rootId],
    ["Version", status.version],
  ]);
  return createCard("This budget", rows, createButton("Sign out", logOut));
}

function createRecoveryCard() {
  return createCard("If this machine is lost", [
    createElement(
      "p.muted",
      "Keep a copy of the recovery page elsewhere. It pauses and empties the tree with your wallet alone.",
    ),
    createElement(
      "div.row",
      createElement("a.button", { href: "/recover.html", download: "recover.html" }, "Save recover.html"),
    ),
  ]);
}
