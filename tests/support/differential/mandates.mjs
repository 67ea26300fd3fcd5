// Random mandates, in the contracts' form and in that of the tools.
import { getAddress, toHex } from "viem";
import { UNSET, parseUsdc } from "../contracts.mjs";

const CAPABILITIES = ["delegate", "pay", "swap", "lpManage", "collectFees", "exit", "restrict", "reclaim"];
export const PAYEES = [1, 2, 3, 4, 5].map((index) => getAddress(toHex(0xface00 + index, { size: 20 })));
/**
 * Time advances in steps of this size, and expiries lie halfway between steps, so the duration of a run affects no
 * result.
 */
export const TIME_STEP_SECONDS = 7000;

const LIMITS = ["0.5", "1", "2", "3", "5", "8", "20", "50"].map(parseUsdc);

export const getCapabilityBit = (capability) => 1 << CAPABILITIES.indexOf(capability);
export const getMinimum = (amounts) => amounts.reduce((one, other) => (one < other ? one : other));
export const findLimit = ({ limits }, asset) => limits.find((limit) => limit.asset === asset);

/** Builds the least restrictive mandate that the owner sets for a root. */
export function buildWidestMandate(assets, now) {
  const limits = assets.map((asset) => ({ asset, maxPerAction: parseUsdc(100), approvalAbove: UNSET, perDay: UNSET }));
  return { capabilities: 0xff, expiresAt: now + 10_000.5 * TIME_STEP_SECONDS, limits, listsPayees: false, payees: [] };
}

/** Returns the intersection of `mandates`, without `perDay`. */
export function intersectMandates(mandates) {
  const lists = mandates.filter(({ listsPayees }) => listsPayees);
  const limits = mandates[0].limits.flatMap(({ asset }) => {
    const all = mandates.map((mandate) => findLimit(mandate, asset));
    if (all.includes(undefined)) return [];
    const getLowest = (field) => getMinimum(all.map((limit) => limit[field]));
    return { asset, maxPerAction: getLowest("maxPerAction"), approvalAbove: getLowest("approvalAbove"), perDay: UNSET };
  });
  return {
    capabilities: mandates.reduce((bits, { capabilities }) => bits & capabilities, 0xff),
    expiresAt: Math.min(...mandates.map(({ expiresAt }) => expiresAt)),
    limits,
    listsPayees: lists.length > 0,
    payees: PAYEES.filter((payee) => lists.length > 0 && lists.every(({ payees }) => payees.includes(payee))),
  };
}

/** A mandate within `bound`. */
export function drawNarrowerMandate(random, bound, now) {
  const drawLowerAmount = (amount, probability) =>
    random.drawBoolean(probability) ? getMinimum([amount, random.pickItem(LIMITS)]) : amount;
  const drawLimit = ({ asset, maxPerAction, approvalAbove, perDay }) => ({
    asset,
    maxPerAction: random.drawBoolean(0.01) ? 0n : drawLowerAmount(maxPerAction, 0.12),
    approvalAbove: drawLowerAmount(approvalAbove, 0.3),
    perDay: drawLowerAmount(perDay, 0.35),
  });
  const expiresAt = random.drawBoolean(0.08) ? now + random.pickItem([0.5, 4.5, 20.5]) * TIME_STEP_SECONDS : Infinity;
  const listsPayees = bound.listsPayees || random.drawBoolean(0.2);
  return {
    capabilities:
      bound.capabilities & ~(random.drawBoolean(0.25) ? getCapabilityBit(random.pickItem(CAPABILITIES)) : 0),
    expiresAt: Math.min(bound.expiresAt, expiresAt),
    limits: bound.limits.filter(() => random.drawBoolean(0.93)).map(drawLimit),
    listsPayees,
    payees: listsPayees ? (bound.listsPayees ? bound.payees : PAYEES).filter(() => random.drawBoolean(0.85)) : [],
  };
}

/** Returns `mandate` with one field that slightly exceeds `bound`. */
export function drawExceedingMandate(random, mandate, bound, assets, now) {
  const raised = mandate.limits.flatMap((limit) => {
    const most = findLimit(bound, limit.asset);
    const setLimitField = (field, value) => ({
      limits: mandate.limits.map((it) => (it === limit ? { ...it, [field]: value } : it)),
    });
    const fields = ["maxPerAction", "approvalAbove", "perDay"].filter((field) => most[field] !== UNSET);
    return fields.flatMap((field) => [
      [field, setLimitField(field, most[field] + 1n)],
      ...(field === "maxPerAction" ? [] : [[`no ${field}`, setLimitField(field, UNSET)]]),
    ]);
  });
  const asset = assets.find((it) => !findLimit(bound, it));
  const payee = bound.listsPayees && PAYEES.find((it) => !bound.payees.includes(it));
  const changes = {
    later: { expiresAt: bound.expiresAt + 1 },
    past: { expiresAt: now - TIME_STEP_SECONDS },
    capabilities: bound.capabilities !== 0xff && { capabilities: 0xff },
    asset: asset && { limits: [...mandate.limits, { asset, maxPerAction: 0n, approvalAbove: UNSET, perDay: UNSET }] },
    payee: payee && { payees: [...mandate.payees, payee] },
    anyone: bound.listsPayees && { listsPayees: false, payees: [] },
    ...Object.fromEntries(raised),
  };
  return { ...mandate, ...random.pickItem(Object.values(changes).filter(Boolean)) };
}

/** Converts a mandate to `restrictions` that set every field, so that nothing is inherited. */
export function toRestrictions({ capabilities, expiresAt, limits, listsPayees, payees }) {
  const mapByAsset = (field) =>
    Object.fromEntries(limits.map((it) => [it.asset, it[field] === UNSET ? "none" : it[field]]));
  return {
    capabilities: CAPABILITIES.filter((capability) => capabilities & getCapabilityBit(capability)),
    allowedAssets: limits.map(({ asset }) => asset),
    expiresAt,
    payees: listsPayees ? payees : ["*"],
    maxPerAction: mapByAsset("maxPerAction"),
    approvalAbove: mapByAsset("approvalAbove"),
    perDay: mapByAsset("perDay"),
  };
}
