//! Builds results from domain types. It is pure, so a caller can take its values under a lock and render after it.

mod approvals;
mod hints;
mod operations;

use alloy::primitives::{Address, U256};
use companion_core::action::TokenAmount;
use companion_core::asset::Assets;
use companion_core::mandate::{Limit, Mandate};

use crate::Amounts;
use crate::operations::{Limits, LiquidityAmounts};

/// What results need beside the values themselves.
#[derive(Clone)]
pub struct Presenter {
    /// The network's tokens.
    pub assets: &'static Assets,
    /// Where the daemon listens, for links.
    pub origin: String,
    /// The block explorer's URL, unless the chain is a local one.
    pub explorer: Option<&'static str>,
}

impl Presenter {
    /// The symbol of `asset`, or its address if no manifest lists it.
    pub fn get_symbol(&self, asset: Address) -> String {
        self.assets.get_asset(asset).symbol
    }

    /// The amount in raw units, and with its symbol.
    pub fn format_money(&self, TokenAmount { asset, amount }: TokenAmount) -> (String, String) {
        (amount.to_string(), self.assets.format_amount(asset, amount))
    }

    /// The amounts by symbol: in raw units, and with their symbols.
    pub fn format_amounts(&self, amounts: impl IntoIterator<Item = TokenAmount>) -> (Amounts, Amounts) {
        let (mut raw, mut display) = (Amounts::default(), Amounts::default());
        for TokenAmount { asset, amount } in amounts {
            let asset = self.assets.get_asset(asset);
            display.0.insert(asset.symbol.clone(), asset.format_amount(amount));
            raw.0.insert(asset.symbol, amount.to_string());
        }
        (raw, display)
    }

    /// Each kind of limit of `mandate`, for the assets that have one.
    pub fn format_limits(&self, mandate: &Mandate) -> Limits {
        let [
            (max_per_action, max_per_action_display),
            (approval_above, approval_above_display),
            (per_day, per_day_display),
        ] = Limit::KINDS.map(|(_, get_amount)| {
            self.format_amounts(
                mandate
                    .limits
                    .iter()
                    .filter_map(|(&asset, limit)| Some(TokenAmount { asset, amount: get_amount(limit)? })),
            )
        });
        Limits {
            max_per_action,
            max_per_action_display,
            approval_above,
            approval_above_display,
            per_day,
            per_day_display,
        }
    }

    /// `amounts` and `fees` of the pool's two `tokens`.
    pub fn format_liquidity(&self, tokens: [Address; 2], amounts: [U256; 2], fees: [U256; 2]) -> LiquidityAmounts {
        let format_pair = |values: [U256; 2]| {
            [0, 1].map(|side| self.format_money(TokenAmount { asset: tokens[side], amount: values[side] }))
        };
        let [(amount0, amount0_display), (amount1, amount1_display)] = format_pair(amounts);
        let [(fees0, fees0_display), (fees1, fees1_display)] = format_pair(fees);
        LiquidityAmounts {
            amount0,
            amount0_display,
            amount1,
            amount1_display,
            fees0,
            fees0_display,
            fees1,
            fees1_display,
        }
    }

    /// The page on which the owner decides. It carries no authority.
    pub fn format_approval_url(&self, approval_id: &str) -> String {
        format!("{}/approve/{approval_id}", self.origin)
    }
}
