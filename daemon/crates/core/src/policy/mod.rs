//! Decides whether an action is allowed. It does no I/O: it reads a snapshot, a spending view and a request.

pub mod guardrails;
pub mod mandates;

use alloy_primitives::{Address, B256, U256};
use url::Url;

use self::guardrails::{Guardrails, Verdict};
use crate::action::{Action, TokenAmount};
use crate::approval::Subject;
use crate::asset::{Assets, format_ether};
use crate::error::{ApiError, Code, Result};
use crate::gas::GasSchedule;
use crate::mandate::Capability;
use crate::purchase::{Purchase, Service};
use crate::tree::{Node, State, Tree};

/// The least default gas allowance: 0.005 ETH.
const MIN_GAS_ALLOWANCE_WEI: u64 = 5_000_000_000_000_000;
/// The default gas allowance pays for this many funded children.
const GAS_ALLOWANCE_CHILD_COUNT: u64 = 20;

/// Everything that a decision depends on.
pub struct Policy<'a> {
    /// The latest snapshot.
    pub tree: &'a Tree,
    /// Unix seconds.
    pub now: u64,
    /// The owner's settings.
    pub rules: &'a Rules,
    /// The spending of open and recent operations.
    pub spending: &'a dyn SpendingView,
}

/// The owner's settings that only the daemon sees.
#[derive(Clone, Debug)]
pub struct Rules {
    /// For amounts in messages.
    pub assets: Assets,
    /// Where money and requests may go.
    pub guardrails: Guardrails,
    /// The sellers that the owner configured.
    pub services: Vec<Service>,
    /// Keeps the ids of approvals from being guessed.
    pub approval_salt: B256,
    /// Wei of relayed gas that each child of the root may use, with its subtree. `None` follows the gas price.
    pub child_gas_wei: Option<U256>,
    /// Seconds for which an intent is valid.
    pub intent_window: u64,
}

/// The spending state that the ledger tracks in addition to the snapshot.
pub trait SpendingView {
    /// What signed operations may still take from the vault.
    fn get_held_amount(&self, vault: Address, asset: Address) -> U256;
    /// What left the vault in the last 24 hours or still may. `None` while that is being rebuilt from the chain.
    fn get_daily_spending(&self, vault: Address, asset: Address, now: u64) -> Option<U256>;
    /// Wei of gas charged to a child of the root.
    fn get_gas_used(&self, branch: Address) -> U256;
    /// The operator's ether.
    fn get_operator_balance(&self) -> U256;
    /// Wei that the operator will pay for intents that are admitted and not yet on chain.
    fn get_reserved_gas_cost(&self) -> U256;
    /// The chain's price of new state.
    fn get_gas_schedule(&self) -> GasSchedule;
    /// Wei per gas that a transaction would pay now.
    fn get_gas_price(&self) -> U256;
}

/// The spending view of a tree that this daemon does not run, of which only the chain state is known.
pub struct EmptySpendingView;

impl SpendingView for EmptySpendingView {
    fn get_held_amount(&self, _: Address, _: Address) -> U256 {
        U256::ZERO
    }

    fn get_daily_spending(&self, _: Address, _: Address, _: u64) -> Option<U256> {
        Some(U256::ZERO)
    }

    fn get_gas_used(&self, _: Address) -> U256 {
        U256::ZERO
    }

    fn get_operator_balance(&self) -> U256 {
        U256::ZERO
    }

    fn get_reserved_gas_cost(&self) -> U256 {
        U256::ZERO
    }

    fn get_gas_schedule(&self) -> GasSchedule {
        GasSchedule::default()
    }

    fn get_gas_price(&self) -> U256 {
        U256::ZERO
    }
}

/// A requirement for the owner's approval.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApprovalRequirement {
    /// What needs consent.
    pub subject: Subject,
    /// The description of the rule that requires it.
    pub rule: String,
}

impl Rules {
    /// Evaluates `url` for the node at `path`. `service` is the configured service that makes exactly this request.
    pub fn evaluate_url(&self, path: &str, url: &Url, service: Option<&str>) -> Result<Verdict> {
        self.check_not_blocked(path, url)?;
        self.guardrails.evaluate_url(path, url, service)
    }

    /// Evaluates a redirect that stays on an origin which the owner has allowed for `service`, or approved. Block lists
    /// still apply, and another configured service there is evaluated as that service.
    pub fn evaluate_same_origin_redirect(&self, path: &str, url: &Url, service: Option<&str>) -> Result<Verdict> {
        self.check_not_blocked(path, url)?;
        match self.find_services(url).find(|id| Some(*id) != service) {
            Some(other) => self.guardrails.evaluate_url(path, url, Some(other)),
            None => Ok(Verdict::Allow),
        }
    }

    fn check_not_blocked(&self, path: &str, url: &Url) -> Result<()> {
        self.guardrails.check_not_blocked(path, url, self.find_services(url))
    }

    /// The ids of the services that `url` reaches however it is spelled, unless only the query tells them apart.
    fn find_services(&self, url: &Url) -> impl Iterator<Item = &str> {
        let get_resource = |url: &Url| (url.origin(), url.path().trim_end_matches('/').to_lowercase());
        let is_reached = move |service: &&Service| {
            get_resource(&service.url) == get_resource(url)
                && service.url.query_pairs().all(|pair| url.query_pairs().any(|requested| requested == pair))
        };
        self.services.iter().filter(is_reached).map(|service| service.id.as_str())
    }
}

impl Policy<'_> {
    /// Returns `None` if `action` is allowed, the approval that it requires, or an error if it is denied. A denial by
    /// any rule takes precedence over an approval requirement.
    pub fn evaluate_action(
        &self,
        actor: &Node,
        action: &Action,
        purchase: Option<&Purchase>,
    ) -> Result<Option<ApprovalRequirement>> {
        let above_threshold = mandates::check_action(self.tree, self.now, &self.rules.assets, actor, action)?;
        let terms = purchase.and_then(|purchase| purchase.terms.as_ref());
        // The owner may have blocked the seller since it was first contacted.
        if let Some(purchase) = purchase {
            self.evaluate_request(actor, purchase)?;
        }
        if let Some(redirected) = terms.and_then(|terms| terms.redirected.as_ref()) {
            self.rules.check_not_blocked(&actor.path, &redirected.url)?;
        }
        let unlisted = match terms.map(|terms| terms.payee).or(action.get_payee()) {
            Some(payee) => self.rules.guardrails.evaluate_recipient(&actor.path, payee, purchase)?,
            None => Verdict::Allow,
        };
        for money in action.get_outflows() {
            self.check_funds(actor, *money)?;
        }
        self.check_gas(actor, action)?;
        let for_amount = above_threshold.map(|rule| ApprovalRequirement { subject: Subject::Amount, rule });
        Ok(for_amount.or(unlisted.into_approval_requirement(Subject::Recipient)))
    }

    /// Evaluates a payment of `price` whose recipient is not known yet.
    pub fn evaluate_amount(&self, actor: &Node, price: TokenAmount) -> Result<Option<ApprovalRequirement>> {
        let above_threshold = mandates::check_amount(self.tree, self.now, &self.rules.assets, actor, price)?;
        self.check_funds(actor, price)?;
        Ok(above_threshold.map(|rule| ApprovalRequirement { subject: Subject::Amount, rule }))
    }

    /// Decides whether a seller may be contacted at all, since a URL can itself leak data.
    pub fn evaluate_request(&self, actor: &Node, purchase: &Purchase) -> Result<Option<ApprovalRequirement>> {
        mandates::check_actor(self.tree, self.now, actor, Capability::Pay)?;
        let service = purchase.service.as_ref().map(|service| service.id.as_str());
        Ok(self
            .rules
            .evaluate_url(&actor.path, &purchase.request.url, service)?
            .into_approval_requirement(Subject::Request))
    }

    /// What the node could spend of an asset now, over as many actions as it takes.
    pub fn get_spendable_amount(&self, node: &Node, asset: Address) -> U256 {
        let may_move = |node: &Node| node.mandate.limits.get(&asset).is_some_and(|it| !it.max_per_action.is_zero());
        if self.tree.get_state(node, self.now).0 != State::Active || !self.tree.iter_lineage(node).all(may_move) {
            return U256::ZERO;
        }
        let free = node.get_holding(asset).free.saturating_sub(self.spending.get_held_amount(node.vault, asset));
        let left_today = node.mandate.get_per_day(asset).map(|per_day| {
            self.spending
                .get_daily_spending(node.vault, asset, self.now)
                .map_or(U256::ZERO, |spent| per_day.saturating_sub(spent))
        });
        left_today.map_or(free, |left| left.min(free))
    }

    /// The gas allowance that the node's subtree has left. The root has no allowance, so it gets `None`.
    pub fn get_remaining_gas(&self, node: &Node) -> Option<U256> {
        self.tree
            .find_branch(node)
            .map(|branch| self.get_gas_allowance().saturating_sub(self.spending.get_gas_used(branch.vault)))
    }

    /// The most wei that relaying `action` costs at the current gas price.
    pub fn estimate_gas_cost(&self, action: &Action) -> U256 {
        U256::from(self.spending.get_gas_schedule().estimate_action_limit(action)) * self.spending.get_gas_price()
    }

    /// The wei that one funded child costs at the current gas price.
    pub fn estimate_child_cost(&self) -> U256 {
        U256::from(self.spending.get_gas_schedule().estimate_child_gas()) * self.spending.get_gas_price()
    }

    fn get_gas_allowance(&self) -> U256 {
        self.rules.child_gas_wei.unwrap_or_else(|| {
            (self.estimate_child_cost() * U256::from(GAS_ALLOWANCE_CHILD_COUNT)).max(U256::from(MIN_GAS_ALLOWANCE_WEI))
        })
    }

    fn check_funds(&self, actor: &Node, TokenAmount { asset, amount }: TokenAmount) -> Result<()> {
        if amount.is_zero() {
            return Ok(());
        }
        let (name, show) = (actor.get_name(), |amount| self.rules.assets.format_amount(asset, amount));
        let (holding, held) = (actor.get_holding(asset), self.spending.get_held_amount(actor.vault, asset));
        if amount > holding.balance.saturating_sub(held) {
            let on_hold = if held.is_zero() { String::new() } else { format!(", of which {} is on hold", show(held)) };
            return Err(Code::InsufficientVaultBalance.with_message(
                format!("{} is more than \"{name}\" has: it holds {}{on_hold}.", show(amount), show(holding.balance)),
                "Ask its parent, or for the root the owner, for more funds.",
            ));
        }
        let Some(per_day) = actor.mandate.get_per_day(asset) else { return Ok(()) };
        if self.spending.get_daily_spending(actor.vault, asset, self.now).is_none() {
            return Err(Code::ChainUnavailable.with_message(
                format!("What \"{name}\" spent in the last 24 hours is still being read back from the chain."),
                "Try again shortly with the same operationKey.",
            ));
        }
        let left = self.get_spendable_amount(actor, asset);
        if amount > left {
            let (amount, left, per_day) = (show(amount), show(left), show(per_day));
            return Err(Code::MandateLimit.with_message(
                format!("{amount} is above the {left} left of the {per_day} per day (perDay) that \"{name}\" allows."),
                "Wait until earlier spending is 24 hours old, or ask the owner to raise the limit.",
            ));
        }
        Ok(())
    }

    /// The subtree's allowance and the operator's ether must both cover `action`, beside what is already admitted.
    pub fn check_gas(&self, actor: &Node, action: &Action) -> Result<()> {
        let cost = self.estimate_gas_cost(action);
        if cost.is_zero() {
            return Ok(());
        }
        if let Some(branch) = self.tree.find_branch(actor)
            && let Some(left) = self.get_remaining_gas(actor).filter(|left| cost > *left)
        {
            let (cost, left, allowance) =
                (format_ether(cost), format_ether(left), format_ether(self.get_gas_allowance()));
            return Err(Code::InsufficientGas.with_message(
                format!(
                    "This needs about {cost} of gas, and \"{}\" has {left} left of its {allowance}.",
                    branch.get_name()
                ),
                "Ask the owner to raise childGasWei. x402 purchases need no gas.",
            ));
        }
        let shortfall =
            (cost + self.spending.get_reserved_gas_cost()).saturating_sub(self.spending.get_operator_balance());
        if shortfall.is_zero() { Ok(()) } else { Err(build_gas_shortfall_error(self.tree.info.operator, shortfall)) }
    }
}

/// Builds the `INSUFFICIENT_GAS` error for an `operator` that lacks `shortfall` wei.
pub fn build_gas_shortfall_error(operator: Address, shortfall: U256) -> ApiError {
    Code::InsufficientGas.with_message(
        format!("The operator {operator} is short of {} ({shortfall} wei) for gas.", format_ether(shortfall)),
        format!("Ask the owner to send ether to {operator}, then ask again with the same operationKey."),
    )
}
