//! The arguments of the tools that swap and provide liquidity.

use schemars::JsonSchema;
use serde::Deserialize;

/// Prices a swap in the tree's Uniswap pool, without making it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QuoteSwap {
    /// The token to sell: a symbol or an address.
    pub token_in: String,
    /// "0.01 USDC", or raw units such as "10000".
    pub amount_in: String,
    /// The same as `as`.
    pub node_id: Option<String>,
}

/// Sells an exact amount from your vault in the tree's Uniswap pool, for the pool's other token. Get a quote with
/// quoteSwap first.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Swap {
    /// The token to sell: a symbol or an address.
    pub token_in: String,
    /// "0.01 USDC", or raw units such as "10000".
    pub amount_in: String,
    /// The least of the other token to accept, a little below the quote. Less than half the quote is refused.
    pub min_amount_out: String,
    /// Unix seconds after which it must not happen.
    pub deadline: Option<u64>,
    /// The same as `as`.
    pub node_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Deposit {
    /// The most to put in of the pool's token0, which getTree names: "1 USDC", or raw units.
    pub max_amount0: String,
    /// The most to put in of the pool's token1.
    pub max_amount1: String,
    /// Uniswap liquidity units. Default: as much as the two amounts buy.
    pub liquidity: Option<String>,
    /// Unix seconds after which it must not happen.
    pub deadline: Option<u64>,
    /// The same as `as`.
    pub node_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Withdrawal {
    /// The least of the pool's token0 to accept. Default 0.
    pub min_amount0_out: Option<String>,
    /// The least of the pool's token1 to accept. Default 0.
    pub min_amount1_out: Option<String>,
    /// Unix seconds after which it must not happen.
    pub deadline: Option<u64>,
    /// The same as `as`.
    pub node_id: Option<String>,
}

/// Puts both of the pool's tokens from your vault into a liquidity position across the owner's price band. It earns
/// trading fees. A vault has one position.
#[derive(Deserialize, JsonSchema)]
pub struct OpenPosition(pub Deposit);

/// Adds to your liquidity position.
#[derive(Deserialize, JsonSchema)]
pub struct IncreasePosition(pub Deposit);

/// Moves the fees that your liquidity position has earned into your vault.
#[derive(Deserialize, JsonSchema)]
pub struct CollectFees(pub Withdrawal);

/// Closes your liquidity position, and moves its tokens and fees into your vault.
#[derive(Deserialize, JsonSchema)]
pub struct ClosePosition(pub Withdrawal);
