// Guardrails that a test signs itself, and a guardrails file that it damages.
import { writeFileSync } from "node:fs";
import { parseAbiParameters } from "viem";

const RULE_FIELDS = "address root, string rules, uint64 issuedAt";
const TYPES = {
  GuardrailRules: parseAbiParameters(RULE_FIELDS),
  GuardrailChange: parseAbiParameters(`${RULE_FIELDS}, uint64 replaces`),
};

/** Functions from the text of a valid `guardrails.json` to a damaged one, by what is wrong with the result. */
export const GUARDRAIL_DAMAGE = {
  truncated: (text) => text.slice(0, text.length >> 1),
  empty: () => "",
  "edited without a signature": (text) => JSON.stringify({ ...JSON.parse(text), rules: "{}" }),
};

/** The body of `POST /v1/guardrails`. With `replaces`, the signature names that version. */
export async function signGuardrails(app, rules, { signer = app.chain.owner, issuedAt = Date.now(), replaces } = {}) {
  const fields = { rules: JSON.stringify(rules), issuedAt, replaces };
  const signature = await signer.signTypedData({
    domain: app.chain.domain,
    types: TYPES,
    primaryType: replaces === undefined ? "GuardrailRules" : "GuardrailChange",
    message: { root: (await app.getNode()).vault, ...fields },
  });
  return { ...fields, signature };
}

/** Stops the daemon, and rewrites `guardrails.json` with one of `GUARDRAIL_DAMAGE`. */
export async function damageGuardrails(app, damage) {
  await app.stop();
  writeFileSync(app.getPath("guardrails.json"), damage(app.readFile("guardrails.json")));
}
