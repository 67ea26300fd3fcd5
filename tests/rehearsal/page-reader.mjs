// Types the commands of docs/first-run.md in order.
import assert from "node:assert/strict";
import { listCommands } from "../support/manual.mjs";
import { assertQuotesMatch, measureGas } from "./gas-quotes.mjs";

/** Each method takes the words that the next command must start with, and values for its upper-case placeholders. */
export class PageReader {
  remainingCommands = listCommands("first-run.md", "On a test network");

  /** `context` is the test's, and `timeoutMs` bounds each command. */
  constructor(context, user, timeoutMs) {
    Object.assign(this, { context, user, timeoutMs });
  }

  runCommand(prefix, placeholders) {
    return this.#typeLine(this.#takeLine(prefix, placeholders));
  }

  /** Runs a command that must succeed. As the page says, a call that answers `pending` is repeated. */
  async runSuccessfully(prefix, placeholders) {
    const line = this.#takeLine(prefix, placeholders);
    const deadline = Date.now() + this.timeoutMs;
    let result;
    do result = await this.#typeLine(line);
    while (result.json?.status === "pending" && Date.now() < deadline);
    assert.equal(result.code, 0, result.output);
    return result;
  }

  /** Runs a command that sends the owner's transactions, and checks any gas that it quotes. */
  async runWithGasCheck(prefix) {
    const { chain, wallet } = this.user;
    const { result, gasUsed } = await measureGas(chain, wallet.address, () => this.runSuccessfully(prefix));
    assertQuotesMatch(this.context, prefix, result.output, gasUsed);
    return result;
  }

  /** Returns a function that starts the server of the next command, each time that it is called. */
  createServerStarter(prefix, placeholders) {
    const line = this.#takeLine(prefix, placeholders);
    return async () => {
      const server = this.user.spawnShellLine(line);
      await server.waitForOutput(/INFO ready/);
      return server;
    };
  }

  #takeLine(prefix, placeholders = {}) {
    const line = this.remainingCommands.shift();
    assert.ok(line?.startsWith(`companion ${prefix}`), `the page has "${line}", expected "companion ${prefix}"`);
    const signing = /^companion (deploy|setup|owner)/.test(line) ? " --keystore owner.json" : "";
    return line.replace(/[A-Z]{5,}/g, (word) => placeholders[word] ?? word) + signing;
  }

  #typeLine(line) {
    return this.user.runShellLine(line, { input: "y\n", timeoutMs: this.timeoutMs });
  }
}
