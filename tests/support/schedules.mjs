// What the chain says about a vault's `perDay`.
import { contracts, UNSET } from "./contracts.mjs";

export const HOUR_SECONDS = 3600;
export const DAY_SECONDS = 24 * HOUR_SECONDS;

/** `{balance, free, perDay}` of a vault's USDC, at `blockNumber` or the latest block. `perDay` is absent if unset. */
export async function readSchedule(chain, vault, blockNumber) {
  const call = { ...contracts.Lens, functionName: "readLineage", args: [vault, []], blockNumber };
  const [, lineage] = await chain.owner.readContract(call);
  const { holdings, mandate } = lineage.at(-1);
  const { perDay } = mandate.limits.find(({ asset }) => asset === chain.usdc);
  return { ...holdings[0], ...(perDay !== UNSET && { perDay }) };
}
