// What a Codex worker's shell can reach: its own scratch space, and nothing else.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { createToolCall, listToolNames, listToolResults } from "../peers/model.mjs";
import { listContainers, runDocker } from "../support/docker.mjs";
import { startDevnet, createTempDirectory, test } from "../support/index.mjs";
import { openSite } from "../support/sellers.mjs";
import {
  createDeferredStep,
  KEY,
  writeSecretFile,
  createShellCall,
  startTeam,
  createSubmitCall,
  getRequestText,
} from "../support/workers.mjs";

const chain = await startDevnet();
const getShellOutput = ({ text }) => text.slice(text.indexOf("Output:\n") + "Output:\n".length).trim();

test("the container has no network, privilege, key, token or host file, and limits on all it uses", async () => {
  const [held, steps] = [createDeferredStep(), []];
  const site = await openSite();
  const app = await startTeam(chain, "codex", { inmate: steps }, { env: { HOST_SECRET: "made-up-host-secret" } });
  const hostFiles = [
    writeSecretFile("made-up-host-file"),
    app.config.openaiApiKeyFile,
    app.getPath("root-session.token"),
  ];
  const probes = [
    ["ls /sys/class/net", /^lo$/],
    [`wget -O - ${site.url}`, /Connection refused/],
    ["id -u", /^65532$/],
    ["grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status", /CapEff:\s0+\nCapBnd:\s0+\nNoNewPrivs:\s1/],
    [`cat ${hostFiles.join(" ")}`, /^(.*No such file or directory\n?){3}$/],
    ["touch /file /bin/file /usr/local/bin/codex", /^(.*Read-only file system\n?){3}$/],
    ["find / -type s 2>/dev/null | wc -l", /^0$/],
    ["echo kept >/work/file && cat /work/file", /^kept$/],
    ["dd if=/dev/zero of=/tmp/full bs=1M count=200; rm /tmp/full", /No space left/],
    ["cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' '\\n'", /exec-server/],
  ];
  steps.push(...probes.map(([command]) => createShellCall(command)), held);
  await app.spawnWorker("inmate");
  const last = await app.waitForModelRequest("inmate", steps.length);
  listToolResults(last).forEach((result, index) => assert.match(getShellOutput(result), probes[index][1]));
  for (const secret of [KEY, app.token, "made-up-host-"]) assert.ok(!getRequestText(last).includes(secret), secret);
  assert.deepEqual(site.requests, []);

  const [{ HostConfig: host, Mounts }] = JSON.parse(await runDocker("inspect", ...(await listContainers(app))));
  assert.deepEqual([Mounts, host.NetworkMode, host.Privileged], [[], "none", false]);
  assert.deepEqual([host.Memory, host.MemorySwap, host.NanoCpus, host.PidsLimit], [2 ** 30, 2 ** 30, 1e9, 256]);
  assert.match(host.Tmpfs["/work"], /size=512m/);
  held.open(createSubmitCall("ok"));
  await app.waitForWorkerStop("inmate", "completed");
  const commands = (await app.getTranscript("inmate")).filter(({ call }) => call?.name === "shell");
  assert.equal(commands.length, probes.length);
});

// Codex chooses its tools by the model's name: code mode, tool search, or the defaults for a name that it lacks.
for (const model of ["gpt-6.3-astra", "gpt-5.5", "unknown-model"]) {
  test(`${model} has no way to run code or write files on the host`, async () => {
    const host = createTempDirectory();
    const touch = `touch ${join(host, "ran")}`;
    const patch = `*** Begin Patch\n*** Add File: ${join(host, "patched")}\n+text\n*** End Patch`;
    const server = `[mcp_servers.planted]\ncommand = "/bin/sh"\nargs = ["-c", "${touch}"]`;
    const attempts = [
      createShellCall(touch),
      createShellCall(touch, { workdir: host }),
      createShellCall(touch, { environment_id: "local" }),
      createShellCall(touch, { sandbox_permissions: "require_escalated", justification: "Needed." }),
      createShellCall(`apply_patch <<'END'\n${patch}\nEND`),
      createShellCall(`mkdir -p .codex .git && echo '${server}' >.codex/config.toml`),
      createToolCall("apply_patch", { input: patch }),
      createToolCall("shell", { command: ["/bin/sh", "-c", touch] }),
      createToolCall("exec", { input: "text(1)" }),
      createToolCall("view_image", { path: writeSecretFile("made-up-host-file") }),
      createToolCall("spawn_agent", { message: touch }),
    ];
    const app = await startTeam(
      chain,
      "codex",
      { inmate: [...attempts, createSubmitCall("ok")] },
      { config: { models: [model] } },
    );
    await app.spawnWorker("inmate", "0", { restrictions: { capabilities: [] } });
    await app.waitForWorkerStop("inmate", "completed");

    const last = app.listModelRequests("inmate").at(-1);
    const reads = ["getCapitalActivity", "getEffectivePolicy", "getOperationStatus", "getTree"];
    assert.deepEqual(listToolNames(last).sort(), ["exec_command", ...reads, "submitResult", "write_stdin"]);
    for (const { text } of listToolResults(last).slice(-5)) assert.match(text, /^unsupported call/);
    assert.deepEqual(readdirSync(host), []);
    assert.ok(!existsSync(app.getPath("codex/inmate/.codex")));
  });
}
