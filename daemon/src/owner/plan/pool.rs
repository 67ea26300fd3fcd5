//! Converts a price and a band in percent to a Uniswap pool and its ticks.

use alloy::primitives::aliases::{I24, U24};
use companion_contracts::demo::{DEFAULT_FEE, build_usdc_pool};
use companion_contracts::v1::{IController, Pool};
use companion_core::error::{Result, build_argument_error};

use super::Planner;
use crate::owner::request::Request;

impl Planner<'_> {
    pub(super) fn plan_pool(&self, asset: Option<String>, price: f64, band: f64, fee: Option<u32>) -> Result<Request> {
        let (usdc, other) =
            (self.get_usdc(), self.chain.network.assets.parse_asset(asset.as_deref().unwrap_or("DEMO-USD"))?);
        self.check_tree_asset(other.address)?;
        let fee = fee.unwrap_or(DEFAULT_FEE);
        let spacing = [(100, 1), (500, 10), (3000, 60), (10_000, 200)]
            .into_iter()
            .find_map(|(tier, spacing)| (tier == fee).then_some(spacing));
        let spacing: i32 = spacing.ok_or_else(|| {
            build_argument_error(format!("fee: {fee} is not a fee tier."), "Use 100, 500, 3000 or 10000.")
        })?;
        // A tick is a factor of 1.0001 in raw token1 per raw token0.
        let (direction, scale) = (
            if usdc.address < other.address { 1.0 } else { -1.0 },
            10f64.powi(i32::from(other.decimals) - i32::from(usdc.decimals)),
        );
        let steps = |price: f64| direction * (price * scale).log(1.0001) / f64::from(spacing);
        let (one, another) = (steps(price * (1.0 - band / 100.0)), steps(price * (1.0 + band / 100.0)));
        let (lower, upper) =
            (one.min(another).ceil() * f64::from(spacing), one.max(another).floor() * f64::from(spacing));
        if !(one.is_finite() && another.is_finite() && -887_000.0 < lower && lower < upper && upper < 887_000.0) {
            return Err(build_argument_error(
                format!("A band of {band}% around {price} holds no price step."),
                "Give a price above zero and a band from 1 to 99.",
            ));
        }
        let pool = Pool {
            fee: U24::from(fee),
            tickSpacing: to_tick(spacing),
            tickLower: to_tick(lower as i32),
            tickUpper: to_tick(upper as i32),
            ..build_usdc_pool(self.chain.network, other.address)
        };
        let description = vec![
            format!(
                "Agents with the right to do so may trade USDC and {} in the Uniswap pool with a fee of {}%.",
                other.symbol,
                f64::from(fee) / 1e4
            ),
            format!(
                "They may do so only within {band}% of {price} {} for 1 USDC. Set perDay too: the band bounds each trade, not their number.",
                other.symbol
            ),
        ];
        self.plan_controller_call(
            "Set the pool",
            description,
            &IController::setPoolCall { root: self.require_tree()?.info.root, pool },
        )
    }
}

fn to_tick(number: i32) -> I24 {
    I24::try_from(number).expect("it was checked to be within Uniswap's range")
}
