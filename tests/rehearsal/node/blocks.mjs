// The chain of blocks. A run of empty blocks is stored as its last one, so that a month of them costs nothing.
import { randomBytes } from "node:crypto";
import { keccak256, toHex, zeroHash } from "viem";
import { RpcError } from "./errors.mjs";

/** The hexadecimal digits at the end of a block hash that hold the block's number. */
const NUMBER_DIGIT_COUNT = 12;

/** A block is `{number, timestamp, baseFee, transactions}`. Blocks are never replaced. */
export class BlockStore {
  #blocks;
  #hashSalt = randomBytes(16).toString("hex");

  constructor(genesis, finalityDepth) {
    this.#blocks = [{ ...genesis, number: 0, transactions: [] }];
    this.finalityDepth = finalityDepth;
  }

  get head() {
    return this.#blocks.at(-1);
  }

  /** Appends `block`. Any numbers between the head and `block.number` become empty blocks at even intervals. */
  appendBlock(block) {
    this.#blocks.push(block);
  }

  /** The block for a tag, a number, a hash or an EIP-1898 object, or `undefined`. */
  findBlock(blockId) {
    const number = this.resolveNumber(blockId);
    if (number === undefined || number > this.head.number) return undefined;
    const index = this.#blocks.findLastIndex((block) => block.number <= number);
    const [previous, next] = this.#blocks.slice(index, index + 2);
    if (previous.number === number) return previous;
    const fraction = (number - previous.number) / (next.number - previous.number);
    const timestamp = previous.timestamp + Math.floor(fraction * (next.timestamp - previous.timestamp));
    return { number, timestamp, baseFee: previous.baseFee, transactions: [] };
  }

  /** Like `findBlock`, but throws geth's error for an unknown block. */
  getBlock(blockId) {
    const block = this.findBlock(blockId);
    if (!block) throw new RpcError("header not found");
    return block;
  }

  /** The number that `blockId` names, which may exceed the head's; `undefined` for an unknown hash. */
  resolveNumber(blockId) {
    const id = blockId?.blockHash ?? blockId?.blockNumber ?? blockId ?? "latest";
    const depth = { latest: 0, pending: 0, safe: this.finalityDepth >> 1, finalized: this.finalityDepth }[id];
    if (depth !== undefined) return Math.max(0, this.head.number - depth);
    if (id === "earliest") return 0;
    if (id.length !== zeroHash.length) return Number(id);
    const number = parseInt(id.slice(-NUMBER_DIGIT_COUNT), 16);
    return this.getHash(number) === id ? number : undefined;
  }

  getHash(number) {
    if (number < 0) return zeroHash;
    const digest = keccak256(toHex(`${this.#hashSalt}:${number}`));
    return digest.slice(0, -NUMBER_DIGIT_COUNT) + number.toString(16).padStart(NUMBER_DIGIT_COUNT, "0");
  }

  /** The transactions of the blocks from `firstNumber` to `lastNumber`, both included. */
  listTransactions(firstNumber, lastNumber) {
    return this.#blocks
      .filter(({ number }) => firstNumber <= number && number <= lastNumber)
      .flatMap((block) => block.transactions);
  }
}
