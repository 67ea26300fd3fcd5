//! Human-readable descriptions of mandates and outcomes.

use companion_core::asset::Assets;
use companion_core::mandate::{Capability, Mandate, NEVER};
use companion_core::text::{format_date, format_list};
use companion_core::tree::Tree;

pub(super) fn describe_mandate(mandate: &Mandate, assets: &Assets) -> Vec<String> {
    let actions = mandate.capabilities.iter().map(|capability| match capability {
        Capability::Delegate => "hand money to sub-agents",
        Capability::Pay => "pay",
        Capability::Swap => "swap",
        Capability::LpManage => "provide liquidity",
        Capability::CollectFees => "collect trading fees",
        Capability::Exit => "close liquidity positions",
        Capability::Restrict => "restrict and revoke sub-agents",
        Capability::Reclaim => "take money back from sub-agents",
    });
    let mut description = vec![format!("Your agents may: {}.", format_list(actions))];
    for (&asset, limit) in &mandate.limits {
        let show = |amount| assets.format_amount(asset, amount);
        let per_day =
            limit.per_day.map_or("with no daily limit".into(), |amount| format!("and {} a day", show(amount)));
        let approval = limit.approval_above.map(|threshold| format!(" Above {}, you must approve.", show(threshold)));
        description.push(format!(
            "They may move up to {} at a time, {per_day}.{}",
            show(limit.max_per_action),
            approval.unwrap_or_default()
        ));
    }
    description.push(match &mandate.payees {
        Some(payees) => format!("They may pay only these addresses: {}.", format_list(payees)),
        None => {
            "The chain lets them pay any address; the daemon asks you first about any that you have not allowed.".into()
        }
    });
    description.push(match mandate.expires_at {
        NEVER => "These rights do not expire.".into(),
        expiry => format!("These rights end at {}.", format_date(expiry)),
    });
    description
}

/// Describes the terms of `tree`, for a setup request that it has replaced.
pub(super) fn describe_existing_tree(tree: &Tree, assets: &Assets) -> Vec<String> {
    let show = |amount| assets.format_amount(tree.info.assets[0], alloy::primitives::U256::from(amount));
    let summary = format!(
        "This home already has a budget, which {} owns, so these terms hold instead. {} is deposited, of at most {}.",
        tree.info.owner,
        show(tree.info.net_deposits),
        show(tree.info.capital_limit)
    );
    [summary].into_iter().chain(describe_mandate(&tree.get_root().mandate, assets)).collect()
}

/// The description of a setup request that a later, unsigned one with `description` has replaced.
pub(super) fn describe_later_setup(description: &[String]) -> Vec<String> {
    ["A later setup, with these terms, took its place.".to_owned()]
        .into_iter()
        .chain(description.iter().cloned())
        .collect()
}

/// Describes the funds that remain in `tree` after an exit, if any.
pub(super) fn describe_remaining_funds(tree: &Tree, assets: &Assets) -> Option<String> {
    let held = tree.info.assets.iter().filter(|asset| !tree.sum_balances(**asset).is_zero());
    let held: Vec<String> = held.map(|&asset| assets.format_amount(asset, tree.sum_balances(asset))).collect();
    let vaults = tree.nodes().filter(|node| !node.is_empty()).count();
    let what = if held.is_empty() { "Liquidity".to_owned() } else { format_list(held) };
    (vaults > 0).then(|| {
        format!("{what} stays behind in {vaults} of the vaults, because a token or the pool refused. Exit again later.")
    })
}
