// Random choices that follow from a seed alone.
import { createHash } from "node:crypto";

export function createRandom(seed) {
  let count = 0;
  const drawFraction = () => createHash("sha256").update(`${seed} ${count++}`).digest().readUInt32BE() / 2 ** 32;
  const pickItem = (items) => items[Math.floor(drawFraction() * items.length)];
  const drawBoolean = (probability) => drawFraction() < probability;
  return {
    pickItem,
    drawBoolean,
    /** Picks an item that matches `predicate` with `probability`. Otherwise, or if none matches, picks any item. */
    pickPreferred(items, predicate, probability = 0.85) {
      const suitable = items.filter(predicate);
      return pickItem(suitable.length > 0 && drawBoolean(probability) ? suitable : items);
    },
    /** Picks a key of `weights`, a map from key to integer weight. */
    pickWeighted: (weights) => pickItem(Object.entries(weights).flatMap(([key, weight]) => Array(weight).fill(key))),
  };
}
