// Compares the gas that a command quotes with the gas that its transactions use.
import assert from "node:assert/strict";

const MAX_QUOTE_ERROR = 0.25;

/** Each amount of gas that `text` states, as in "18200000 gas", "18,200,000 gas" or "18.2 million gas". */
export function parseGasQuotes(text) {
  const matches = [...text.matchAll(/(\d[\d,]*(?:\.\d+)?)( million|M)? gas\b/g)];
  return matches.map(([, digits, million]) => Number(digits.replaceAll(",", "")) * (million ? 1e6 : 1));
}

/** Runs `action`. Returns its `result`, and the `gasUsed` of each transaction of `sender` that was mined meanwhile. */
export async function measureGas(chain, sender, action) {
  const firstNumber = (await chain.owner.getBlockNumber()) + 1n;
  const result = await action();
  const lastNumber = await chain.owner.getBlockNumber();
  const gasUsed = [];
  for (let number = firstNumber; number <= lastNumber; number++) {
    const receipts = await chain.callRpc("eth_getBlockReceipts", `0x${number.toString(16)}`);
    const sent = receipts.filter(({ from }) => from.toLowerCase() === sender.toLowerCase());
    gasUsed.push(...sent.map((receipt) => Number(receipt.gasUsed)));
  }
  return { result, gasUsed };
}

/** Prints the quotes in `output` and the gas used as a diagnostic, and checks each quote against the total. */
export function assertQuotesMatch(context, label, output, gasUsed) {
  const quotes = parseGasQuotes(output);
  const totalGas = gasUsed.reduce((sum, gas) => sum + gas, 0);
  context.diagnostic(`${label}: quoted ${quotes.join(", ") || "nothing"}; used ${totalGas} (${gasUsed.join(" + ")})`);
  for (const quote of quotes) {
    assert.ok(
      Math.abs(quote - totalGas) <= MAX_QUOTE_ERROR * totalGas,
      `${label} quoted ${quote} gas and used ${totalGas}`,
    );
  }
}
