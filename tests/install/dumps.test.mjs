// A process that holds keys cannot be dumped, whatever the system's core_pattern is.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { Process, startDevnet, test } from "../support/index.mjs";
import { createUser, SEPOLIA, createUserWithRoot } from "../support/user.mjs";

const chain = await startDevnet({ chainId: SEPOLIA });

/** The kernel gives the `/proc` files of a non-dumpable process to group 0, so root runs programs in another group. */
const WRAPPER = process.getgid() === 0 ? ["setpriv", "--regid=65534", "--clear-groups"] : ["env"];
const isDumpable = ({ pid }) => statSync(`/proc/${pid}/mem`).gid !== 0;

test("the daemon and a command that waits for the wallet are not dumpable, unlike another program", async () => {
  const control = new Process(WRAPPER[0], [...WRAPPER.slice(1), "sh", "-c", "echo started; read line"]);
  await control.waitForOutput(/started/);

  const owner = Object.assign(await createUserWithRoot(chain), { wrapper: WRAPPER });
  await owner.start();

  const newcomer = Object.assign(await createUser(chain), { wrapper: WRAPPER });
  const setup = newcomer.spawnCli(["setup", "--limit", "20 USDC", "--funding", "10 USDC"]);
  await setup.waitForOutput(/http:\S+\/\w+\/\w+\n/);
  assert.deepEqual([control, owner.process, setup].map(isDumpable), [true, false, false]);
});
