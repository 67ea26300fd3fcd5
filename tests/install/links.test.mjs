// The unit and the MCP entry keep a symbolic link to the programs, so that an upgrade that moves the link takes effect.
import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { COMPANION, LAUNCHER, startDevnet, test } from "../support/index.mjs";
import { createUser, SEPOLIA } from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });

for (const [form, program] of [
  ["an absolute path", '"$HOME/links/companion"'],
  ["a relative path", "./links/companion"],
  ["the PATH", "companion"],
]) {
  test(`a link that is run through ${form} is not resolved`, async () => {
    const user = await createUser(chain);
    const links = join(user.dir, "links");
    mkdirSync(links);
    symlinkSync(COMPANION, join(links, "companion"));
    symlinkSync(LAUNCHER, join(links, "companion-mcp"));
    // Unlike `exec`, `env` passes the program's name on as it was typed.
    const env = { ...user.env, PATH: [links, user.env.PATH].join(delimiter) };
    const runCommand = (args) => user.runShellLine(`env ${program} ${args} --home '${user.home}'`, { env });

    const unit = await runCommand("service install --print");
    assert.ok(unit.stdout.includes(`ExecStart="${join(links, "companion")}" `), unit.output);
    const { json } = await runCommand("mcp settings claude");
    assert.equal(json.mcpServers.companion.command, join(links, "companion-mcp"));
  });
}
