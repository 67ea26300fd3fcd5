// The wallet page's side of an owner request.
import assert from "node:assert/strict";

/** Posts the owner's `answer` to request `id`, and returns the next step. */
export async function advanceRequest(app, id, answer) {
  const { json, text } = await app.sendHttp(`/v1/requests/${id}`, {
    json: { account: app.chain.owner.address, ...answer },
  });
  return json.step ?? assert.fail(`request ${id} returned no step: ${text}`);
}

/** Signs or sends `step` as the owner, and returns the answer for `advanceRequest`. */
export async function performStep({ owner }, { typedData, transaction }) {
  if (typedData) {
    const domain = { ...typedData.domain, chainId: Number(typedData.domain.chainId) };
    return { signature: await owner.signTypedData({ ...typedData, domain }) };
  }
  if (!transaction) return {};
  const hash = await owner.sendTransaction({ ...transaction, value: BigInt(transaction.value) });
  await owner.waitForTransactionReceipt({ hash });
  return { transactionHash: hash };
}

/** Performs every remaining step of request `id`. */
export async function completeRequest(app, id) {
  let step = await advanceRequest(app, id);
  while (step.type !== "done") step = await advanceRequest(app, id, await performStep(app.chain, step));
}
