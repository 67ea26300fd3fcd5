// Attempts to bypass a limit without a stolen key.
import assert from "node:assert/strict";
import { concat, keccak256, stringToHex, toHex } from "viem";
import { submitDecision, generateAddress, buildPayment, startCompanion, startDevnet, test } from "../support/index.mjs";
import { waitUntilConcluded, buildFetchArguments, PRICE, listReceivedAmounts } from "../support/outcomes.mjs";
import { issueCredential } from "../support/requests.mjs";
import { openSeller } from "../support/sellers.mjs";

const chain = await startDevnet();

test("a blocked service cannot be bought under another spelling of its request", async () => {
  const seller = await openSeller(chain);
  const url = `${seller.url}/report`;
  const paymentServices = [{ id: "report", url, payTo: seller.payTo, maxAmount: String(PRICE) }];
  const app = await startCompanion(chain, { config: { paymentServices } });
  const redirectingSeller = await openSeller(chain, {
    onUnpaid: ({ response }) => response.writeHead(302, { location: url }).end(),
  });
  await app.runOwnerAction("guardrails", { blockServices: ["report"] });

  for (const change of [{}, { url: `${url}?` }, { headers: { accept: "*/*" } }, { url: redirectingSeller.url }]) {
    await app.callExpectingError("GUARDRAIL", "fetchPaid", buildFetchArguments(url, change));
  }
  assert.deepEqual(seller.requests, []);
});

test("a domain that is blocked while its price waits for approval gets no further request", async () => {
  const [app, seller] = [await startCompanion(chain), await openSeller(chain)];
  await app.runOwnerAction("mandate", { approvalAbove: { USDC: "0" } });
  await app.syncWithChain();
  const request = buildFetchArguments(seller.url);
  const { approvalId } = await app.runOperation("awaiting_approval", "fetchPaid", request);
  await app.runOwnerAction("guardrails", { blockDomains: ["127.0.0.1"] });
  await submitDecision(app, approvalId);

  assert.equal((await waitUntilConcluded(app, request)).error?.code, "GUARDRAIL");
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), []);
});

test("the link to an approval does not follow from what the chain shows of the payment", async () => {
  const app = await startCompanion(chain);
  await app.runOwnerAction("mandate", { approvalAbove: { USDC: "0" } });
  await app.syncWithChain();
  const { approvalId, recipient } = await app.runOperation(
    "awaiting_approval",
    "sendPayment",
    buildPayment(generateAddress(), PRICE),
  );
  const { vault, key } = (await app.sendHttp(`/v1/approvals/${approvalId}`)).json.toSign.approve.approval;

  const action = { pay: { payee: recipient, price: { asset: chain.usdc, amount: toHex(PRICE) } } };
  const text = JSON.stringify(["sendPayment", vault, action]).replace(/0x\w+/g, (hex) => hex.toLowerCase());
  assert.notEqual(approvalId, keccak256(concat([key, keccak256(stringToHex(text)), "0x02"])).slice(2, 26));
});

test("one caller cannot keep more than 512 requests to sellers open, and starves no other", async () => {
  const [app, seller, silent] = [
    await startCompanion(chain),
    await openSeller(chain),
    await openSeller(chain, { onUnpaid() {} }),
  ];
  await app.createChild("flooder", "0");
  const token = await issueCredential(app, "flooder");
  const startPurchase = () => app.callTool("fetchPaid", buildFetchArguments(silent.url, { waitSeconds: 0 }), { token });

  const results = await Promise.all(Array.from({ length: 512 }, startPurchase));
  assert.deepEqual(new Set(results.map(({ status }) => status)), new Set(["pending"]));
  assert.equal((await startPurchase()).error?.code, "RATE_LIMITED");
  await app.callUntilConfirmed("fetchPaid", buildFetchArguments(seller.url));
  assert.deepEqual(await listReceivedAmounts(chain, seller.payTo), [PRICE]);
});
