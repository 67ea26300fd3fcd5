//! Swaps and liquidity in the pool that the owner fixed.

use alloy::primitives::{U128, U256};
use alloy::sol_types::SolError;
use companion_api::operations::OperationResult;
use companion_api::requests::market::*;
use companion_api::trees::SwapQuote;
use companion_chain::rpc::RpcError;
use companion_contracts::v1::IErrors::OutsideBand;
use companion_contracts::v1::{IPositions, IQuoter};
use companion_core::action::{Action, TokenAmount};
use companion_core::asset::Asset;
use companion_core::error::{ApiError, Code, Result, build_argument_error};
use companion_core::evidence::LogPattern;
use companion_core::operation::Operation;
use companion_core::text::quote_text;
use companion_core::tree_info::Pool;

use super::call::{Call, CallContext, parse_asset_amount, require_nonzero};
use super::table::RunTool;

impl RunTool for QuoteSwap {
    type Output = SwapQuote;

    async fn run_tool(self, call: &Call) -> Result<SwapQuote> {
        let context = call.load_context_as(self.node_id.as_deref()).await?;
        let (sold, bought) = parse_swap_sides(call, &context, &self.token_in, &self.amount_in)?;
        let quoted = quote_swap(call, &context, sold).await?;
        let (amount_in, amount_in_display) = call.get_presenter().format_money(sold);
        let (amount_out, amount_out_display) =
            call.get_presenter().format_money(TokenAmount { asset: bought.address, amount: quoted.amountOut });
        let movement = (f64::from(quoted.sqrtPriceAfter) / f64::from(quoted.sqrtPriceBefore)).powi(2);
        let price_impact_percent = ((movement - 1.0).abs() * 1e8).round() / 1e6;
        Ok(SwapQuote {
            amount_in,
            amount_in_display,
            amount_out,
            amount_out_display,
            token_out: bought.symbol,
            price_impact_percent,
        })
    }
}

impl RunTool for Swap {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let context = call.load_context_as(self.node_id.as_deref()).await?;
        let (sold, bought) = parse_swap_sides(call, &context, &self.token_in, &self.amount_in)?;
        let min_out = parse_asset_amount(&bought, ("minAmountOut", &self.min_amount_out))?.amount;
        let check = async {
            let quoted = quote_swap(call, &context, sold).await?.amountOut;
            let (minimum, offered) = (bought.format_amount(min_out), bought.format_amount(quoted));
            if min_out > quoted {
                let message = format!("The pool gives {offered}, less than the minAmountOut of {minimum}.");
                return Err(
                    Code::MarketLimit.with_message(message, "Wait for a better price, or decide on a lower minimum.")
                );
            }
            if min_out.is_zero() || min_out < quoted / U256::from(2) {
                let message = format!(
                    "minAmountOut: {minimum} is far below the quote of {offered}, so its unit may be mistaken."
                );
                return Err(build_argument_error(message, "Give a minimum a little below the quote."));
            }
            Ok(())
        };
        run_trade(call, &context, Action::Swap { sold, min_out }, self.deadline, check).await
    }
}

macro_rules! run_position_tools {
    ($($name:ident => $function:ident($is_whole:literal),)+) => {$(
        impl RunTool for $name {
            type Output = OperationResult;

            async fn run_tool(self, call: &Call) -> Result<OperationResult> {
                $function(self.0, call, $is_whole).await
            }
        }
    )+};
}

run_position_tools! {
    OpenPosition => add_liquidity(true),
    IncreasePosition => add_liquidity(false),
    CollectFees => remove_liquidity(false),
    ClosePosition => remove_liquidity(true),
}

async fn add_liquidity(arguments: Deposit, call: &Call, opens: bool) -> Result<OperationResult> {
    let context = call.load_context_as(arguments.node_id.as_deref()).await?;
    let [token0, token1] = get_pool_tokens(call, &context)?;
    let maxima = [
        parse_asset_amount(&token0, ("maxAmount0", &arguments.max_amount0))?,
        parse_asset_amount(&token1, ("maxAmount1", &arguments.max_amount1))?,
    ];
    let liquidity = arguments.liquidity.as_deref().map(|text| {
        let build_error = || {
            build_argument_error(
                format!("liquidity: {} is not a whole number above zero.", quote_text(text)),
                "Leave it out.",
            )
        };
        text.trim().parse().ok().filter(|liquidity: &u128| *liquidity > 0).ok_or_else(build_error)
    });
    let liquidity = liquidity.transpose()?.unwrap_or(0);
    let check = async {
        let (tree, [first, second]) = (context.tree.info.number, maxima);
        if !opens {
            check_same_pool(call, &context).await?;
        }
        let request = IQuoter::quoteLiquidityCall { tree, maxAmount0: first.amount, maxAmount1: second.amount };
        let max_liquidity = call
            .get_runtime()
            .chain
            .call_view(call.get_runtime().chain.deployment.lens, &request)
            .await
            .map_err(map_market_error)?
            .liquidity;
        if max_liquidity >= liquidity.max(1) {
            return Ok(());
        }
        let message = format!("These amounts buy only {max_liquidity} of liquidity.");
        Err(Code::MarketLimit.with_message(message, "Give both amounts above zero, and leave liquidity out."))
    };
    let action = Action::AddLiquidity { opens, maxima, liquidity: U128::from(liquidity) };
    run_trade(call, &context, action, arguments.deadline, check).await
}

async fn remove_liquidity(arguments: Withdrawal, call: &Call, closes: bool) -> Result<OperationResult> {
    let context = call.load_context_as(arguments.node_id.as_deref()).await?;
    let tokens = get_pool_tokens(call, &context)?;
    let minimum = |index: usize, text: &Option<String>| {
        parse_asset_amount(&tokens[index], (&format!("minAmount{index}Out"), text.as_deref().unwrap_or("0")))
            .map(|money| money.amount)
    };
    let minima = [minimum(0, &arguments.min_amount0_out)?, minimum(1, &arguments.min_amount1_out)?];
    let check = async {
        let held = call.get_runtime().ledger.get_tree()?.require_node(context.actor.vault)?.position.clone();
        let share = |amount: U256, fees: U256| if closes { amount + fees } else { fees };
        let due = [share(held.amount0, held.fees0), share(held.amount1, held.fees1)];
        (0..2).find(|&side| minima[side] > due[side]).map_or(Ok(()), |side| {
            let (due, minimum) = (tokens[side].format_amount(due[side]), tokens[side].format_amount(minima[side]));
            Err(Code::MarketLimit.with_message(
                format!("The position gives {due}, less than the minimum of {minimum}."),
                "Lower the minimum, or wait.",
            ))
        })
    };
    run_trade(call, &context, Action::RemoveLiquidity { closes, minima }, arguments.deadline, check).await
}

/// Runs `action`. The policy is checked before the market `check`, since a limit error is the more useful one.
async fn run_trade(
    call: &Call,
    context: &CallContext,
    action: Action,
    deadline: Option<u64>,
    check: impl Future<Output = Result<()>>,
) -> Result<OperationResult> {
    let plan = async |header| {
        let runtime = call.get_runtime();
        // If the spending is still unread, the policy refuses.
        let _ = tokio::join!(runtime.polls.refresh_snapshot(), runtime.history.wait_for_recent_spending());
        runtime.ledger.with_policy(|policy| {
            policy.evaluate_action(policy.tree.require_node(context.actor.vault)?, &action, None)
        })?;
        check.await?;
        Ok(Operation { not_after: deadline, ..Operation::new(header, Some(action.clone()), None) })
    };
    call.run_operation(
        context,
        (&action, deadline),
        LogPattern::from_action(&action, &context.actor.path, &context.tree),
        plan,
    )
    .await
}

async fn check_same_pool(call: &Call, context: &CallContext) -> Result<()> {
    let request = IPositions::positionOfCall { number: context.tree.info.number, vault: context.actor.vault };
    let opened_in =
        call.get_runtime().chain.call_view(call.get_runtime().chain.deployment.controller, &request).await?.pool;
    if Pool::from(opened_in) == call.get_runtime().ledger.get_tree()?.info.pool {
        return Ok(());
    }
    let message = "The owner has changed the pool or its band since this position was opened.";
    Err(Code::MarketLimit.with_message(message, "Close the position, and open a new one."))
}

fn get_pool_tokens(call: &Call, context: &CallContext) -> Result<[Asset; 2]> {
    context
        .tree
        .get_pool()
        .map(|pool| [pool.token0, pool.token1].map(|token| call.get_runtime().get_assets().get_asset(token)))
}

/// Returns the amount that is sold and the token that is bought.
fn parse_swap_sides(
    call: &Call,
    context: &CallContext,
    token_in: &str,
    amount_in: &str,
) -> Result<(TokenAmount, Asset)> {
    let sold = require_nonzero("amountIn", call.parse_money(("tokenIn", token_in), ("amountIn", amount_in))?)?;
    match get_pool_tokens(call, context)? {
        [first, other] | [other, first] if first.address == sold.asset => Ok((sold, other)),
        [first, second] => Err(build_argument_error(
            format!("tokenIn: the pool trades only {} and {}.", first.symbol, second.symbol),
            "Sell one of them.",
        )),
    }
}

async fn quote_swap(call: &Call, context: &CallContext, sold: TokenAmount) -> Result<IQuoter::quoteSwapReturn> {
    let request = IQuoter::quoteSwapCall { tree: context.tree.info.number, tokenIn: sold.asset, amountIn: sold.amount };
    call.get_runtime()
        .chain
        .call_view(call.get_runtime().chain.deployment.lens, &request)
        .await
        .map_err(map_market_error)
}

fn map_market_error(error: RpcError) -> ApiError {
    let Some(reason) = error.get_revert_reason() else { return error.into() };
    if matches!(&error, RpcError::Node { revert_data: Some(data), .. } if OutsideBand::abi_decode(data).is_ok_and(|it| it.price.is_zero()))
    {
        return Code::MarketLimit.with_message(
            "The pool does not exist on this network yet.",
            "Ask the owner to run `companion deploy --seed`.",
        );
    }
    Code::MarketLimit.with_message(
        format!("The pool cannot do this inside the owner's price band: {reason}."),
        "Try a smaller amount, wait for the price to return, or ask the owner to move the band.",
    )
}
