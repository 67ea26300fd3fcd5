// visualizeTree, through the launcher.
import assert from "node:assert/strict";
import { copyFileSync, existsSync, readdirSync, readFileSync, utimesSync } from "node:fs";
import { dirname, join } from "node:path";
import { HANDSHAKE_REVISION, startMcpClient } from "../peers/mcp-client.mjs";
import { LAUNCHER, registerCleanup, startCompanion, startDevnet, test } from "../support/index.mjs";

const chain = await startDevnet();
const DELEGATE = { capabilities: ["pay", "delegate"] };
const createRange = (count) => [...Array(count).keys()];

async function drawTree(app, args = {}) {
  const { client } = await registerCleanup(
    startMcpClient({ command: LAUNCHER, args: [app.home], revision: HANDSHAKE_REVISION }),
  );
  const { content } = await client.callTool({ name: "visualizeTree", arguments: args });
  assert.deepEqual([content[0].type, content[1].mimeType], ["text", "image/png"]);
  const png = Buffer.from(content[1].data, "base64");
  const size = { width: png.readUInt32BE(16), height: png.readUInt32BE(20), textLength: content[0].text.length };
  return { ...JSON.parse(content[0].text), ...size, png };
}

test("the image, its file and the Mermaid show one block", async () => {
  const app = await startCompanion(chain);
  const alone = await drawTree(app);
  await app.createChild("risk", "2 USDC", DELEGATE);
  await app.createChild("trader", "0.5 USDC", undefined, { as: "risk" });
  await app.callUntilConfirmed("revokeSubtree", { nodeId: "risk.trader" });

  const { png, path, link, mermaid, source, height } = await drawTree(app);
  assert.equal(png.toString("latin1", 1, 4), "PNG");
  assert.ok(png.equals(readFileSync(path)) && link.includes(path) && path.includes(source.blockHash.slice(2, 14)));
  assert.ok(height > alone.height);
  assert.deepEqual(mermaid.split("\n  "), [
    "flowchart LR",
    'n0["root<br/>98 USDC"]',
    'n0 --> n1["risk<br/>1.5 USDC"]',
    'n1 --> n2["trader<br/>revoked, 0.5 USDC"]',
  ]);
  assert.doesNotMatch((await drawTree(app, { query: "risk" })).mermaid, /root/);
});

test("500 nodes keep their text size in a picture that a client accepts, and a cursor leads to the rest", async () => {
  const app = await startCompanion(chain);
  const createChild = (name, amount, as) => app.createChild(name, amount, DELEGATE, { as, waitSeconds: 280 });
  await Promise.all(createRange(20).map((team) => createChild(`team-${team}`, "1 USDC")));
  await Promise.all(createRange(479).map((agent) => createChild(`agent-${agent}`, "0.01 USDC", `team-${agent % 20}`)));

  const { png, width, height, mermaid, textLength, nextCursor } = await drawTree(app);
  assert.ok(width * height > 500 * 240 * 28, "every node has room for its line of text");
  assert.ok(Math.max(width, height) < 4000 && png.length < 3_000_000, `${width} x ${height}, ${png.length} bytes`);
  assert.match(mermaid, /and 400 more/);
  assert.ok(textLength < 10_000);
  assert.equal(nextCursor, undefined);

  // These nodes are near the top of the picture, but are still the ones deferred to the next picture.
  await createChild("late", "0.02 USDC", "team-0");
  await createChild("later", "0.01 USDC", "team-0.late");
  const first = await drawTree(app);
  const rest = await drawTree(app, { cursor: first.nextCursor });
  assert.match(first.mermaid, /and 400 more/);
  assert.doesNotMatch(first.mermaid, /late/);
  assert.deepEqual(rest.mermaid.split("\n  "), [
    "flowchart LR",
    'n0["late<br/>0.01 USDC"]',
    'n0 --> n1["later<br/>0.01 USDC"]',
  ]);
  assert.equal(rest.nextCursor, undefined);
  assert.ok(first.png.equals(readFileSync(first.path)) && rest.png.equals(readFileSync(rest.path)));
  assert.match(
    (await app.callExpectingError("INVALID_ARGUMENT", "visualizeTree", { cursor: "next" })).message,
    /cursor/,
  );
});

test("old pictures are removed", async () => {
  const app = await startCompanion(chain);
  const { path } = await drawTree(app);
  const [directory, lastMonth] = [dirname(path), new Date(Date.now() - 30 * 86_400_000)];
  for (const index of createRange(60)) copyFileSync(path, join(directory, `${index}.png`));
  utimesSync(join(directory, "59.png"), lastMonth, lastMonth);

  assert.ok(existsSync((await drawTree(app)).path) && !existsSync(join(directory, "59.png")));
  assert.ok(readdirSync(directory).length <= 50);
});
