// After any process crashes at any step, the state is correct, no process or container remains, and no task runs twice.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createHttpError, createTextPart } from "../peers/model.mjs";
import { faults, startRpcProxy } from "../peers/rpc-proxy.mjs";
import { listContainers, runDocker, getHomeLabel } from "../support/docker.mjs";
import {
  deferCleanup,
  waitUntil,
  generateAddress,
  registerCleanup,
  startDevnet,
  test,
  parseUsdc,
} from "../support/index.mjs";
import { waitUntilConcluded, mineUntil } from "../support/outcomes.mjs";
import { SEND } from "../support/proxied.mjs";
import {
  buildSpawnArguments,
  waitForever,
  HARNESSES,
  KEY,
  createPaymentCall,
  createShellCall,
  startTeam,
  createSubmitCall,
  getRequestText,
} from "../support/workers.mjs";

const chain = await startDevnet();

async function crashAndRestart(app) {
  await app.kill();
  await app.waitForCleanup();
  await app.start();
}

/** Each kind of crash, and the worker state that results. */
const CRASH_MODES = {
  "the daemon is killed": [crashAndRestart, "interrupted"],
  "the daemon is restarted": [(app) => app.restart(), "interrupted"],
  "Codex is killed": [(app) => process.kill(app.listCodexProcesses()[0], "SIGKILL"), "failed"],
  "the container is killed": [async (app) => runDocker("kill", ...(await listContainers(app))), "failed"],
};

/** Each step at which a worker that has paid can be interrupted, and how to detect that it has reached the step. */
const STEPS = {
  "a model call": [waitForever, () => {}],
  "a shell command": [
    () => createShellCall("touch /work/begun; sleep 600"),
    (app) => waitUntil(async () => runDocker("exec", ...(await listContainers(app)), "ls", "/work/begun")),
  ],
};

/** Asserts that the worker stays in `state` until it gets a message, and is then told what it has paid. */
async function assertRecovers(app, state, payee) {
  const { output, error } = await app.waitForWorkerStop("victim", state);
  assert.deepEqual([output, typeof error], [null, "string"]);
  await app.waitForCleanup();
  // A dropped transaction is resent only after some blocks.
  await mineUntil(app, async () => (await chain.getBalance(payee)) > 0n);
  await app.callSuccessfully("getOperationStatus", { as: "victim", operationKey: "pay", waitSeconds: 60 });

  const before = app.listModelRequests("victim").length;
  await app.callSuccessfully("messageWorker", { nodeId: "victim", message: "Go on." });
  assert.equal((await app.waitForWorkerStop("victim", "completed")).output, "ok");
  const conversation = getRequestText(await app.waitForModelRequest("victim", before + 1));
  assert.match(conversation, /operations that you had made.*"operationKey":"pay".*"status":"confirmed".*Go on\./);
  assert.equal(conversation.split("The task of victim.").length - 1, 1);
  assert.equal(await chain.getBalance(payee), parseUsdc("0.1"));
}

for (const [crashMode, [triggerCrash, state]] of Object.entries(CRASH_MODES)) {
  for (const inference of crashMode.includes("daemon") ? HARNESSES : ["codex"]) {
    for (const [name, [step, isThere]] of Object.entries(STEPS).slice(0, inference === "codex" ? 2 : 1)) {
      test(`${inference}: when ${crashMode} during ${name}, the worker is ${state} and pays once`, async () => {
        const payee = generateAddress();
        const app = await startTeam(chain, inference, {
          victim: [createPaymentCall(payee, "0.1 USDC"), step, createSubmitCall("ok")],
        });
        await app.spawnWorker("victim");
        await app.waitForModelRequest("victim", 2);
        await isThere(app);
        await triggerCrash(app);
        await assertRecovers(app, state, payee);
        assert.equal(app.listModelRequests("victim").length, 3);
      });
    }

    test(`${inference}: when ${crashMode} during a payment, the worker is ${state} and pays once`, async () => {
      const [payee, proxy] = [generateAddress(), await registerCleanup(startRpcProxy(chain))];
      let isSwallowed = false;
      const payWithDroppedTransaction = () => {
        proxy.setHook(SEND, (call) => {
          isSwallowed = true;
          return faults.dropTransaction()(call);
        });
        return createPaymentCall(payee, "0.1 USDC");
      };
      const app = await startTeam(
        chain,
        inference,
        { victim: [payWithDroppedTransaction, createSubmitCall("ok")] },
        { config: { rpcUrl: proxy.url } },
      );
      await app.spawnWorker("victim");
      await app.waitForModelRequest("victim");
      await waitUntil(() => isSwallowed);
      await triggerCrash(app);
      await app.waitForWorkerStop("victim", state);
      proxy.clearFaults();
      await assertRecovers(app, state, payee);
    });
  }
}

test("a task starts only after its allocation is confirmed, and once, across a crash in between", async () => {
  const proxy = await registerCleanup(startRpcProxy(chain));
  const app = await startTeam(chain, "codex", { late: [createSubmitCall("ok")] }, { config: { rpcUrl: proxy.url } });
  proxy.setHook(SEND, faults.dropTransaction());
  const args = buildSpawnArguments("late", "1 USDC", { waitSeconds: 0 });
  assert.equal((await app.runOperation("pending", "spawnChild", args)).dispatchStatus, "pending");
  await crashAndRestart(app);
  assert.deepEqual([(await app.getWorker("late")).state, app.model.requests], ["starting", []]);

  proxy.clearFaults();
  await waitUntilConcluded(app, args);
  await app.waitForWorkerState("late", "completed");
  const { vault, dispatchStatus } = await app.callUntilConfirmed("spawnChild", args);
  assert.deepEqual(
    [dispatchStatus, app.model.requests.length, await chain.getBalance(vault)],
    ["started", 1, parseUsdc("1")],
  );
});

test("a crash while Codex is starting does not lose the task", async () => {
  const app = await startTeam(chain, "codex", {
    early: [(request) => (getRequestText(request).includes("Go on.") ? createSubmitCall("ok") : waitForever())],
  });
  await app.spawnWorker("early");
  await app.waitForWorkerState("early", "running");
  await app.kill();
  await app.start();
  await app.waitForWorkerStop("early", "interrupted");
  await app.waitForCleanup();
  await app.callSuccessfully("messageWorker", { nodeId: "early", message: "Go on." });
  await app.waitForWorkerStop("early", "completed");
  assert.match(getRequestText(app.listModelRequests("early").at(-1)), /The task of early.*Go on/);
});

test("a start removes the containers of its own home, and no others", async () => {
  const [app, other] = [await startTeam(chain, "codex", {}), { home: "another home" }];
  await app.stop();
  await runDocker("create", "--label", getHomeLabel(app), app.config.imageId);
  const foreign = await runDocker("create", "--label", getHomeLabel(other), app.config.imageId);
  deferCleanup(() => runDocker("rm", foreign));
  await app.start();
  await app.waitForCleanup();
  assert.ok((await listContainers(other)).some((id) => foreign.startsWith(id)));
});

for (const inference of HARNESSES) {
  test(`${inference}: a turn that ends well without a result is a failure, and is not run again`, async () => {
    const steps = { quiet: [createTextPart("All done!")], refused: [createHttpError(400, `no such key: ${KEY}`)] };
    const app = await startTeam(chain, inference, steps);
    await Promise.all([app.spawnWorker("quiet"), app.spawnWorker("refused")]);
    const { error, output, usage } = await app.waitForWorkerStop("quiet", "failed");
    assert.match(error, /without calling submitResult.*All done!/);
    assert.deepEqual([output, usage.modelCalls], [null, 1]);
    assert.match((await app.waitForWorkerStop("refused", "failed")).error, /no such key: \[key\]/);
    assert.equal(app.model.requests.length, 2);
  });
}

test("Codex exiting with 0 in the middle of a turn is a failure", async () => {
  const app = await startTeam(chain, "codex", { dropped: [waitForever] });
  // On a signal, this wrapper stops the real Codex and then exits with code 0.
  const wrapper = `#!/bin/sh
exec 3<&0
'${app.config.codexBinary}' "$@" <&3 &
trap 'kill -KILL $!; exit 0' USR1
echo $$ >'${app.dir}/wrapper.pid'
wait
`;
  writeFileSync(join(app.dir, "codex"), wrapper, { mode: 0o700 });
  app.updateConfig({ codexBinary: join(app.dir, "codex") });
  await app.restart();
  await app.spawnWorker("dropped");
  await app.waitForModelRequest("dropped");
  process.kill(Number(readFileSync(join(app.dir, "wrapper.pid"), "utf8")), "SIGUSR1");
  assert.match((await app.waitForWorkerStop("dropped", "failed")).error, /before its turn was over/);
  await app.waitForCleanup();
});
