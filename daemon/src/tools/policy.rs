//! Read-only tools that query the policy.

use std::sync::Arc;

use alloy::primitives::{Address, U256};
use companion_api::Amounts;
use companion_api::presenter::Presenter;
use companion_api::requests::tree::*;
use companion_api::trees::{EffectivePolicy, LimitSources, PolicyCheck, PolicyDecision};
use companion_core::action::{Action, TokenAmount};
use companion_core::asset::{format_ether, parse_address};
use companion_core::error::{ApiError, Result};
use companion_core::mandate::{Limit, Mandate, NEVER};
use companion_core::policy::Policy;
use companion_core::policy::guardrails::Guardrails;
use companion_core::purchase::{Purchase, WebRequest};
use companion_core::text::format_date;
use companion_core::tree::{Node, State, Tree};
use companion_payments::guard::parse_url;

use super::call::Call;
use super::table::RunTool;
use super::tree::get_balances;

impl RunTool for GetEffectivePolicy {
    type Output = EffectivePolicy;

    async fn run_tool(self, call: &Call) -> Result<EffectivePolicy> {
        let mut context = call.load_context().await?;
        let vault = match &self.node_id {
            Some(name) => call.resolve_visible_node(&mut context, "nodeId", name).await?.vault,
            None => context.actor.vault,
        };
        let state = call.get_runtime().ledger.with_policy(|policy| SpendingState::from_policy(policy, vault))?;
        Ok(describe_policy(call.get_presenter(), state.tree.require_node(vault)?, &state))
    }
}

impl RunTool for CheckPolicy {
    type Output = PolicyCheck;

    async fn run_tool(self, call: &Call) -> Result<PolicyCheck> {
        let (runtime, context) = (call.get_runtime(), call.load_context().await?);
        let price = call.parse_money(("asset", &self.asset), ("amount", &self.amount))?;
        let recipient = self
            .recipient
            .as_deref()
            .map(parse_address)
            .transpose()
            .map_err(|it| it.with_argument_name("recipient"))?;
        let url = self.url.as_deref().map(parse_url).transpose().map_err(|error| error.with_argument_name("url"))?;
        let purchase = url.map(|url| {
            let service = runtime.settings.services.iter().find(|service| service.url == url).cloned();
            Purchase {
                request: Arc::new(WebRequest::from_url(url)),
                max_price: price,
                service,
                terms: None,
                ephemeral_account: None,
                delivery: None,
            }
        });
        let payee = recipient.or_else(|| purchase.as_ref()?.service.as_ref()?.pay_to);
        let decided = runtime.ledger.with_policy(|policy| {
            let actor = policy.tree.require_node(context.actor.vault)?;
            let decide = || {
                let of_request = purchase.as_ref().map(|purchase| {
                    runtime.sellers.get_address_scope(purchase, &purchase.request.url)?;
                    policy.evaluate_request(actor, purchase)
                });
                let of_payment = match (payee, &purchase) {
                    (Some(payee), Some(_)) => {
                        policy.evaluate_action(actor, &Action::Authorize { payee, price }, purchase.as_ref())
                    }
                    (Some(payee), None) => policy.evaluate_action(actor, &Action::Pay { payee, price }, None),
                    (None, _) => policy.evaluate_amount(actor, price),
                };
                Ok(of_request.transpose()?.flatten().or(of_payment?))
            };
            Ok(decide())
        })?;
        let code = decided.as_ref().err().map(|error: &ApiError| error.code);
        let (decision, rule) = match decided {
            Ok(None) if payee.is_none() => {
                (PolicyDecision::Allow, "No limit forbids this amount. Its recipient is still to be checked.".into())
            }
            Ok(None) => (PolicyDecision::Allow, "No limit forbids it.".into()),
            Ok(Some(requirement)) => (PolicyDecision::Ask, requirement.rule),
            Err(error) => (PolicyDecision::Deny, error.message),
        };
        Ok(PolicyCheck { code, decision, rule })
    }
}

/// What one node's policy shows, copied under the ledger's lock so that it is rendered outside.
struct SpendingState {
    tree: Tree,
    now: u64,
    guardrails: Guardrails,
    spendable: Vec<TokenAmount>,
    on_hold: Vec<TokenAmount>,
    spent_in_last_day: Vec<TokenAmount>,
    remaining_gas: Option<U256>,
}

impl SpendingState {
    fn from_policy(policy: &Policy<'_>, vault: Address) -> Result<Self> {
        let node = policy.tree.require_node(vault)?;
        let collect_amounts = |get_amount: &dyn Fn(Address) -> U256| {
            policy.tree.info.assets.iter().map(|&asset| TokenAmount { asset, amount: get_amount(asset) }).collect()
        };
        Ok(Self {
            tree: policy.tree.clone(),
            now: policy.now,
            guardrails: policy.rules.guardrails.clone(),
            spendable: collect_amounts(&|asset| policy.get_spendable_amount(node, asset)),
            on_hold: collect_amounts(&|asset| policy.spending.get_held_amount(vault, asset)),
            spent_in_last_day: collect_amounts(&|asset| {
                policy.spending.get_daily_spending(vault, asset, policy.now).unwrap_or_default()
            }),
            remaining_gas: policy.get_remaining_gas(node),
        })
    }
}

fn describe_policy(presenter: &Presenter, node: &Node, spending: &SpendingState) -> EffectivePolicy {
    let tree = &spending.tree;
    let mandate = tree.get_effective_mandate(node);
    let (state, cause) = tree.get_state(node, spending.now);
    // Children copy what they inherit, so the highest node with the value in force is the one that set it.
    let find_setter = |has_value: &dyn Fn(&Mandate) -> bool| {
        tree.iter_lineage(node).filter(|it| has_value(&it.mandate)).last().unwrap_or(node).get_name().to_owned()
    };
    let [max_per_action, approval_above, per_day] = Limit::KINDS.map(|(name, get_amount)| {
        let setters = mandate.limits.iter().filter_map(|(asset, limit)| {
            let amount = get_amount(limit)?;
            // `perDay` is never inherited.
            let setter =
                find_setter(&|it| name != "perDay" && it.limits.get(asset).and_then(get_amount) == Some(amount));
            Some((presenter.get_symbol(*asset), setter))
        });
        Amounts(setters.collect())
    });
    let (balances, balances_display) = presenter.format_amounts(get_balances(tree, node));
    let [(spendable, spendable_display), (on_hold, on_hold_display), (spent_in_last_day, spent_in_last_day_display)] =
        [&spending.spendable, &spending.on_hold, &spending.spent_in_last_day]
            .map(|it| presenter.format_amounts(it.iter().copied()));
    EffectivePolicy {
        node_id: node.id.to_string(),
        name: node.get_name().into(),
        vault: node.vault.to_string(),
        state,
        capabilities: mandate.capabilities.clone(),
        allowed_assets: mandate.limits.keys().map(|asset| presenter.get_symbol(*asset)).collect(),
        expires_at: (mandate.expires_at != NEVER).then_some(mandate.expires_at),
        expires_at_display: format_date(mandate.expires_at),
        payees: mandate.payees.as_ref().map(|payees| payees.iter().map(Address::to_string).collect()),
        limits: presenter.format_limits(&mandate),
        set_by: LimitSources {
            state: (state != State::Active).then(|| cause.get_name().into()),
            capabilities: find_setter(&|it| it.capabilities == mandate.capabilities),
            expires_at: find_setter(&|it| it.expires_at == mandate.expires_at),
            payees: mandate.payees.as_ref().map(|_| find_setter(&|it| it.payees == mandate.payees)),
            max_per_action,
            approval_above,
            per_day,
        },
        balances,
        balances_display,
        spendable,
        spendable_display,
        on_hold,
        on_hold_display,
        spent_in_last_day,
        spent_in_last_day_display,
        gas_allowance_left: spending.remaining_gas.map(|wei| wei.to_string()),
        gas_allowance_left_display: spending.remaining_gas.map(format_ether),
        guardrails: spending.guardrails.describe_rules(&node.path),
    }
}
