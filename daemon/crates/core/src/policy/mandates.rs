//! The contracts' rules, checked ahead of them so that a refusal costs nothing and explains itself.

use alloy_primitives::{Address, U256};

use crate::action::{Action, TokenAmount};
use crate::asset::Assets;
use crate::error::{ApiError, Code, Result, build_argument_error};
use crate::mandate::{Capability, Mandate};
use crate::names::{decode_label, join_path};
use crate::text::{format_date, format_list};
use crate::tree::{MAX_DEPTH, Node, State, Tree};

/// Checks an action against the node and every ancestor. Returns the rule by which the owner must approve, if any.
pub fn check_action(tree: &Tree, now: u64, assets: &Assets, actor: &Node, action: &Action) -> Result<Option<String>> {
    check_actor(tree, now, actor, action.get_capability())?;
    let rules = MandateRules { tree, now, assets, actor };
    for money in
        action.get_outflows().iter().filter(|money| !(money.amount.is_zero() && matches!(action, Action::Spawn { .. })))
    {
        rules.check_per_action(*money)?;
    }
    rules.check_action_parameters(action)?;
    Ok(action
        .get_approval_route()
        .and_then(|_| action.get_outflows().iter().find_map(|money| rules.find_exceeded_threshold(*money))))
}

/// Checks a payment of `price` against `actor` and every ancestor, without a payee check. Returns the rule by which the
/// owner must approve, if any.
pub fn check_amount(
    tree: &Tree,
    now: u64,
    assets: &Assets,
    actor: &Node,
    price: TokenAmount,
) -> Result<Option<String>> {
    check_actor(tree, now, actor, Capability::Pay)?;
    let rules = MandateRules { tree, now, assets, actor };
    rules.check_per_action(price).map(|()| rules.find_exceeded_threshold(price))
}

/// The node must be active, and it and every ancestor must have the capability.
pub fn check_actor(tree: &Tree, now: u64, actor: &Node, capability: Capability) -> Result<()> {
    check_active(tree, now, actor)?;
    match tree.iter_lineage(actor).find(|node| !node.mandate.capabilities.contains(&capability)) {
        Some(node) => Err(Code::MandateLimit.with_message(
            format!(
                "This needs the capability \"{capability}\", and \"{}\" has only: {}.",
                node.get_name(),
                format_list(&node.mandate.capabilities)
            ),
            "Rights only narrow, so ask an ancestor that has it to do this.",
        )),
        None => Ok(()),
    }
}

/// Pausing, revoking or expiry of any ancestor stops the node too.
pub fn check_active(tree: &Tree, now: u64, node: &Node) -> Result<()> {
    let (state, cause) = tree.get_state(node, now);
    let (what, hint) = match state {
        State::Active => return Ok(()),
        State::Paused => ("is paused by the owner".to_owned(), "Ask the owner to resume it."),
        State::Expired => {
            (format!("expired at {}", format_date(cause.mandate.expires_at)), "Its parent can reclaim its funds.")
        }
        State::Superseded => ("was made under an earlier operator".to_owned(), "The root can reclaim its funds."),
        State::Revoked => ("is revoked".to_owned(), "That is permanent. Its parent can reclaim its funds."),
        State::Exited => (
            "was ended by the owner's exit".to_owned(),
            "That is permanent. The owner can run `companion setup` with a new --home.",
        ),
    };
    let subject = if cause.vault == node.vault { "it".to_owned() } else { format!("\"{}\"", cause.get_name()) };
    Err(Code::NodeInactive.with_message(format!("\"{}\" is not active: {subject} {what}.", node.get_name()), hint))
}

struct MandateRules<'a> {
    tree: &'a Tree,
    now: u64,
    assets: &'a Assets,
    actor: &'a Node,
}

impl MandateRules<'_> {
    fn check_action_parameters(&self, action: &Action) -> Result<()> {
        match action {
            Action::Spawn { label, funds, mandate, .. } => self.check_spawn(&decode_label(*label), *funds, mandate),
            Action::Allocate { child, funds } => self.check_allocation(self.tree.require_node(*child)?, *funds),
            Action::Pay { payee, .. } | Action::Authorize { payee, .. } => self.check_payee(*payee),
            Action::Tighten { target, mandate } => self.check_tightening(self.tree.require_node(*target)?, mandate),
            Action::Revoke { target } => self.check_descendant(*target),
            Action::Reclaim { targets } => targets.iter().try_for_each(|target| self.check_descendant(*target)),
            Action::Swap { .. } => self.check_pool_assets(),
            Action::AddLiquidity { opens, .. } => self.check_pool_assets().and_then(|()| self.check_position(!opens)),
            Action::RemoveLiquidity { .. } => self.check_position(true),
        }
    }

    /// Every ancestor's cap binds, so tightening one node narrows its whole subtree.
    fn check_per_action(&self, TokenAmount { asset, amount }: TokenAmount) -> Result<()> {
        for node in self.tree.iter_lineage(self.actor) {
            let cap =
                node.mandate.limits.get(&asset).ok_or_else(|| self.build_asset_error(node, asset))?.max_per_action;
            if amount > cap {
                let (amount, cap) = (self.assets.format_amount(asset, amount), self.assets.format_amount(asset, cap));
                return Err(Code::MandateLimit.with_message(
                    format!(
                        "{amount} is above the {cap} per action (maxPerAction) that \"{}\" allows.",
                        node.get_name()
                    ),
                    "Ask the owner to raise the limit; do not split the payment.",
                ));
            }
        }
        Ok(())
    }

    fn find_exceeded_threshold(&self, TokenAmount { asset, amount }: TokenAmount) -> Option<String> {
        self.tree.iter_lineage(self.actor).find_map(|node| {
            let threshold = node.mandate.limits.get(&asset)?.approval_above.filter(|threshold| amount > *threshold)?;
            let (amount, threshold) =
                (self.assets.format_amount(asset, amount), self.assets.format_amount(asset, threshold));
            Some(format!(
                "{amount} is above the {threshold} (approvalAbove) that \"{}\" allows unasked.",
                node.get_name()
            ))
        })
    }

    fn check_payee(&self, payee: Address) -> Result<()> {
        if payee.is_zero() || payee == self.actor.vault {
            return Err(build_argument_error(
                format!("{payee} cannot be paid."),
                "Name a recipient other than zero or the vault.",
            ));
        }
        let excludes = |node: &&Node| node.mandate.payees.as_ref().is_some_and(|payees| !payees.contains(&payee));
        match self.tree.iter_lineage(self.actor).find(excludes) {
            Some(node) => Err(Code::MandateLimit.with_message(
                format!("{payee} is not among the payees that \"{}\" allows.", node.get_name()),
                "getEffectivePolicy lists the payees. Only the owner can add one.",
            )),
            None => Ok(()),
        }
    }

    fn check_spawn(&self, label: &str, funds: TokenAmount, mandate: &Mandate) -> Result<()> {
        if self.tree.iter_lineage(self.actor).count() > MAX_DEPTH {
            let message = format!("\"{}\" is at the greatest depth, {MAX_DEPTH}.", self.actor.get_name());
            return Err(Code::MandateLimit.with_message(message, "Create the child under a node nearer the root."));
        }
        let path = join_path(&self.actor.path, label);
        if path == "root" || self.tree.find_by_path(&path).is_some() {
            return Err(build_name_taken_error(&path));
        }
        if mandate.expires_at <= self.now {
            return Err(build_argument_error(
                format!("expiresAt ({}) has passed.", format_date(mandate.expires_at)),
                "Give a later time.",
            ));
        }
        if !funds.amount.is_zero() && !mandate.limits.contains_key(&funds.asset) {
            let symbol = self.assets.get_asset(funds.asset).symbol;
            return Err(build_argument_error(
                format!("allowedAssets leaves out {symbol}, which funds the child."),
                "Add it.",
            ));
        }
        self.tree.iter_lineage(self.actor).try_for_each(|ancestor| self.check_narrower(mandate, ancestor))
    }

    fn check_allocation(&self, child: &Node, funds: TokenAmount) -> Result<()> {
        let parent = self.tree.get_parent(child);
        if parent.is_none_or(|parent| parent.vault != self.actor.vault) {
            return Err(Code::Forbidden.with_message(
                format!("\"{}\" is not a direct child of \"{}\".", child.get_name(), self.actor.get_name()),
                "Funds move one level at a time: fund its parent, then call again with `as` set to that parent.",
            ));
        }
        check_active(self.tree, self.now, child)?;
        child.mandate.limits.get(&funds.asset).map(drop).ok_or_else(|| self.build_asset_error(child, funds.asset))
    }

    fn check_tightening(&self, target: &Node, mandate: &Mandate) -> Result<()> {
        if target.vault != self.actor.vault {
            self.check_descendant(target.vault)?;
        }
        self.check_narrower(mandate, target)?;
        for (&asset, limit) in &mandate.limits {
            self.check_upper_bound("perDay", asset, limit.per_day, target.mandate.get_per_day(asset), target)?;
        }
        Ok(())
    }

    /// Checks that `mandate` grants no more than that of `bound`. An excess is an error and is never clamped.
    fn check_narrower(&self, mandate: &Mandate, bound: &Node) -> Result<()> {
        let bound_mandate = &bound.mandate;
        if let Some(extra) = mandate.capabilities.difference(&bound_mandate.capabilities).next() {
            return Err(build_widening_error(format!(
                "The capability \"{extra}\" is not among those of \"{}\".",
                bound.get_name()
            )));
        }
        if mandate.expires_at > bound_mandate.expires_at {
            return Err(build_widening_error(format!(
                "expiresAt is later than the {} of \"{}\".",
                format_date(bound_mandate.expires_at),
                bound.get_name()
            )));
        }
        for (&asset, limit) in &mandate.limits {
            let maximum = bound_mandate.limits.get(&asset).ok_or_else(|| self.build_asset_error(bound, asset))?;
            self.check_upper_bound(
                "maxPerAction",
                asset,
                Some(limit.max_per_action),
                Some(maximum.max_per_action),
                bound,
            )?;
            self.check_upper_bound("approvalAbove", asset, limit.approval_above, maximum.approval_above, bound)?;
        }
        match (&mandate.payees, &bound_mandate.payees) {
            (_, None) => Ok(()),
            (Some(requested), Some(listed)) if requested.is_subset(listed) => Ok(()),
            _ => Err(build_widening_error(format!("payees goes beyond the list of \"{}\".", bound.get_name()))),
        }
    }

    /// Checks that `requested` is at most `maximum`. `None` means no limit, which is above every amount.
    fn check_upper_bound(
        &self,
        rule: &str,
        asset: Address,
        requested: Option<U256>,
        maximum: Option<U256>,
        bound: &Node,
    ) -> Result<()> {
        let Some(maximum) = maximum.filter(|maximum| requested.is_none_or(|requested| requested > *maximum)) else {
            return Ok(());
        };
        let requested =
            requested.map_or_else(|| "none".to_owned(), |requested| self.assets.format_amount(asset, requested));
        Err(build_widening_error(format!(
            "{rule} of {requested} is above the {} of \"{}\".",
            self.assets.format_amount(asset, maximum),
            bound.get_name()
        )))
    }

    fn check_descendant(&self, vault: Address) -> Result<()> {
        let target = self.tree.require_node(vault)?;
        if target.is_below(self.actor) {
            return Ok(());
        }
        let message = format!("\"{}\" is not a descendant of \"{}\".", target.get_name(), self.actor.get_name());
        Err(Code::Forbidden.with_message(message, "Name a node below the one that acts."))
    }

    /// A node may trade only between tokens that it and its ancestors may hold.
    fn check_pool_assets(&self) -> Result<()> {
        let pool = self.tree.get_pool()?;
        for node in self.tree.iter_lineage(self.actor) {
            if let Some(asset) = [pool.token0, pool.token1].into_iter().find(|it| !node.mandate.limits.contains_key(it))
            {
                return Err(self.build_asset_error(node, asset));
            }
        }
        Ok(())
    }

    fn check_position(&self, must_exist: bool) -> Result<()> {
        let name = self.actor.get_name();
        match (self.actor.position.liquidity > 0, must_exist) {
            (true, false) => {
                Err(build_argument_error(format!("\"{name}\" already has a position."), "Use increasePosition."))
            }
            (false, true) => {
                Err(build_argument_error(format!("\"{name}\" has no position."), "Open one with openPosition."))
            }
            _ => Ok(()),
        }
    }

    fn build_asset_error(&self, node: &Node, asset: Address) -> ApiError {
        let allowed = format_list(node.mandate.limits.keys().map(|asset| self.assets.get_asset(*asset).symbol));
        Code::MandateLimit.with_message(
            format!(
                "{} is not among the assets that \"{}\" allows: {allowed}.",
                self.assets.get_asset(asset).symbol,
                node.get_name()
            ),
            "Use an allowed asset.",
        )
    }
}

/// Builds the error for a child whose `path` exists or is being created.
pub fn build_name_taken_error(path: &str) -> ApiError {
    build_argument_error(
        format!("The name \"{path}\" is taken. Names are never reused, even after a revocation."),
        "Choose another name, or add funds to the existing node with allocateCapital.",
    )
}

fn build_widening_error(message: String) -> ApiError {
    Code::MandateLimit
        .with_message(message, "Rights only narrow. Ask for no more than that; getEffectivePolicy shows it all.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{EXPIRY, USDC, build_amount, build_assets, build_mandate, build_tree, get_vault};
    use crate::names::encode_label;

    const PAYEE: Address = Address::repeat_byte(0xaa);

    /// `risk` allows 50 per action, 20 unasked, and only `PAYEE`. Its child's own mandate is wider.
    fn check_outcome(path: &str, now: u64, action: Action, expected: Result<bool, Code>) {
        let tree = build_tree(|nodes| {
            nodes[1].mandate = Mandate { payees: Some([PAYEE].into()), ..build_mandate(50) };
            nodes[1].mandate.limits.get_mut(&USDC).unwrap().approval_above = Some(U256::from(20));
            nodes[3].mandate.capabilities.remove(&Capability::Pay);
        });
        let outcome = check_action(&tree, now, &build_assets(), tree.find_by_path(path).unwrap(), &action);
        assert_eq!(outcome.map(|rule| rule.is_some()).map_err(|error| error.code), expected, "{path}: {action:?}");
    }

    #[test]
    fn every_ancestor_limits_a_payment() {
        for (path, now, payee, amount, expected) in [
            ("risk.trader", 0, PAYEE, 20, Ok(false)),
            ("risk.trader", 0, PAYEE, 21, Ok(true)),
            ("risk.trader", 0, PAYEE, 50, Ok(true)),
            ("risk.trader", 0, PAYEE, 51, Err(Code::MandateLimit)),
            ("risk.trader", 0, get_vault(9), 1, Err(Code::MandateLimit)),
            ("risk.trader", EXPIRY, PAYEE, 1, Err(Code::NodeInactive)),
            ("trader", 0, PAYEE, 1, Err(Code::MandateLimit)),
            ("", 0, get_vault(9), 100, Ok(false)),
            ("", 0, get_vault(0), 1, Err(Code::InvalidArgument)),
        ] {
            check_outcome(path, now, Action::Pay { payee, price: build_amount(amount) }, expected);
        }
    }

    #[test]
    fn a_child_is_never_wider_than_its_parent() {
        for (label, mandate, expected) in [
            ("new", build_mandate(100), Ok(false)),
            ("new", build_mandate(101), Err(Code::MandateLimit)),
            ("new", Mandate { expires_at: EXPIRY + 1, ..build_mandate(1) }, Err(Code::MandateLimit)),
            ("risk", build_mandate(1), Err(Code::InvalidArgument)),
            ("root", build_mandate(1), Err(Code::InvalidArgument)),
        ] {
            let label = encode_label(label).unwrap();
            check_outcome("", 0, Action::Spawn { label, agent: PAYEE, funds: build_amount(1), mandate }, expected);
        }
    }

    #[test]
    fn a_node_manages_only_its_descendants() {
        let allocate_to = |index| Action::Allocate { child: get_vault(index), funds: build_amount(1) };
        check_outcome("", 0, allocate_to(1), Ok(false));
        check_outcome("", 0, allocate_to(2), Err(Code::Forbidden));
        check_outcome("risk", 0, Action::Revoke { target: get_vault(2) }, Ok(false));
        check_outcome("risk", 0, Action::Revoke { target: get_vault(1) }, Err(Code::Forbidden));
        check_outcome("risk", 0, Action::Reclaim { targets: vec![get_vault(3)] }, Err(Code::Forbidden));
        check_outcome(
            "",
            0,
            Action::Tighten { target: get_vault(1), mandate: build_mandate(50) },
            Err(Code::MandateLimit),
        );
    }
}
