// The parameters of each public network that a rehearsal reproduces.

/**
 * `engine` executes the transactions: anvil lacks Sepolia's gas rules. `finalityDepth` and `hardfork` apply to the
 * `ethereumjs` engine only. `profile` is the network's default node in `PUBLIC_NODE_PROFILES`. Fees are in wei per gas.
 */
export const NETWORK_PARAMETERS = {
  sepolia: {
    chainId: 11155111,
    engine: "ethereumjs",
    hardfork: "amsterdam",
    blockTimeMs: 12_000,
    finalityDepth: 64,
    baseFee: 1_000_000_000,
    priorityFee: 1_000_000,
    profile: "sepolia-publicnode",
  },
  "base-sepolia": {
    chainId: 84532,
    engine: "anvil",
    hardfork: "osaka",
    blockTimeMs: 200,
    finalityDepth: 64,
    baseFee: 5_000_000,
    priorityFee: 1_000_000,
    profile: "base-sepolia-official",
  },
};
