// The Connect page: MCP client settings, and bearer tokens for other programs.
import { fetchJson } from "../api.js";
import { createButton } from "../controls.js";
import { createSnippet } from "../copy.js";
import { createElement, patchChildren } from "../dom.js";
import { formatAsText } from "../format.js";
import { createForm, createInput, getFormValues } from "../forms.js";
import { createCard, createHeading, createNotice, renderError, renderMessage } from "../ui.js";

/** @type {Record<string, string>} */
const CLIENTS = { codex: "Codex", claude: "Claude Code", "claude-desktop": "Claude Desktop" };

/**
 * @param {Api.DaemonStatus} status
 * @returns {Page}
 */
export function createConnectPage({ toolsOrigin, rootId }) {
  const clients = createElement("div.stack");
  const examplePrompt = rootId ? "Show me my Companion budget." : "Set up a Companion budget for me.";
  const sideCards = [
    createCard("Then ask it", [
      createSnippet(examplePrompt),
      createElement("p.muted", renderMessage("If it has no such tools, run `companion mcp verify`.")),
    ]),
    createCard("Other programs", [
      createElement("p.muted", "They reach the same tools over HTTP, with a bearer token for one agent."),
      createSnippet(`${toolsOrigin}/mcp`),
      rootId && createCredentialForm(),
    ]),
  ];
  const description = "Give your assistant the tools to spend from this budget.";
  return {
    content: [
      createHeading("Connect", description),
      createElement("div.split", clients, createElement("div.stack", sideCards)),
    ],
    async refresh() {
      /** @type {{ clients: ClientEntry[] }} */
      const reply = await fetchJson("/v1/clients");
      patchChildren(clients, reply.clients.map(renderClientCard));
    },
  };
}

/** @param {ClientEntry} entry */
function renderClientCard({ client, settings }) {
  return createCard(CLIENTS[client] ?? client, [
    createElement("p.muted", renderMessage("Run this once, with `--home` if you use one, and restart the assistant.")),
    createSnippet(`companion mcp install ${client}`),
    createElement(
      "details",
      createElement("summary.muted", "Or add the settings yourself"),
      createSnippet(formatAsText(settings).trim()),
    ),
  ]);
}

function createCredentialForm() {
  const result = createElement("div.stack", { role: "status" });
  /** @param {FormValues} values */
  const revokeTokens = ({ node }) =>
    fetchJson("/v1/credentials", { node, revoke: true }).then(
      () => patchChildren(result, createNotice("good", `No token of "${node}" works any more.`)),
      (error) => patchChildren(result, renderError(error)),
    );
  const field = createInput("Agent", "node", { required: true, hint: "Its name in the tree, such as research." });
  const issueForm = createForm(field, "Issue a token", async (values) => {
    /** @type {Required<Api.CredentialChange>} */
    const { node, token } = await fetchJson("/v1/credentials", values);
    patchChildren(
      result,
      createNotice("warning", `Whoever has this can spend as "${node}". It is shown only once.`),
      createSnippet(token),
    );
  });
  const revokeButton = createButton(
    "Revoke its tokens",
    () => issueForm.reportValidity() && revokeTokens(getFormValues(issueForm)),
    ".danger",
  );
  issueForm.lastElementChild?.append(revokeButton);
  return [issueForm, result];
}
