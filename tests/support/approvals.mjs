// The owner's side of an approval, as the wallet page does it: with no token.

/** `{message, signature}` of a decision, `"approve"` or `"reject"`, signed by `signer` and not yet sent. */
export async function signDecision(app, approvalId, decision = "approve", signer = app.chain.owner) {
  const typedData = (await app.sendHttp(`/v1/approvals/${approvalId}`, { token: null })).json.typedData[decision];
  const domain = { ...typedData.domain, chainId: Number(typedData.domain.chainId) };
  return { message: typedData.message, signature: await signer.signTypedData({ ...typedData, domain }) };
}

/** Submits a decision, and returns the approval or `{error}`. By default the owner signs exactly that decision. */
export async function submitDecision(app, approvalId, decision = "approve", { signature, token = null } = {}) {
  signature ??= (await signDecision(app, approvalId, decision)).signature;
  return (await app.sendHttp(`/v1/approvals/${approvalId}`, { token, json: { decision, signature } })).json;
}
