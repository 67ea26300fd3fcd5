//! The conditions that need action by the owner.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use alloy::primitives::U256;
use companion_core::DAY;
use companion_core::asset::format_ether;
use companion_core::error::Result;
use companion_core::history::Event;
use companion_core::names::format_path;
use companion_core::policy::Policy;
use companion_core::text::{format_date, quote_text};
use companion_core::tree::{Node, State};
use companion_store::journal::Write;
use serde_json::json;

use crate::Runtime;

/// The operator's ether is low once it pays for no more than this many funded children.
pub const LOW_GAS_CHILD_COUNT: u64 = 10;

/// The warning for an RPC node that has pruned the tree's earliest logs.
pub const PRUNED_NODE_MESSAGE: &str = "The node has pruned the tree's early logs. Payments are not affected, but history \
    that the journal misses cannot be read back. Keep a backup, or add a node with full history to rpcUrl.";

/// A current condition that needs action by the owner.
#[derive(Clone, Debug)]
pub struct Warning {
    /// Its `type` in the event stream, such as `low_gas`.
    pub kind: &'static str,
    /// The path of the node that it is about.
    pub path: String,
    /// The condition and how to resolve it.
    pub message: String,
}

/// Lists the warnings that currently apply.
pub fn list_warnings(runtime: &Runtime) -> Vec<Warning> {
    let of_policy = runtime.ledger.with_policy(|policy| {
        let of_guardrails = check_service_ids(policy).into_iter().chain(check_guardrails(policy));
        Ok(check_low_gas(policy)
            .into_iter()
            .chain(list_expiry_warnings(policy))
            .chain(of_guardrails)
            .collect::<Vec<_>>())
    });
    let history = runtime.history.get_progress();
    let of_home = [
        ("low_disk", runtime.home.describe_low_disk()),
        ("pruned_node", history.is_node_pruned.then(|| PRUNED_NODE_MESSAGE.to_owned())),
        ("history_gap", describe_gaps(&history.gaps)),
    ];
    let of_home = of_home
        .into_iter()
        .filter_map(|(kind, message)| Some(Warning { kind, path: String::new(), message: message? }));
    of_policy.unwrap_or_default().into_iter().chain(of_home).collect()
}

/// Adds an event each time that a warning begins.
pub async fn watch_warnings(runtime: Arc<Runtime>) -> Result<()> {
    let mut raised = HashSet::new();
    loop {
        if runtime.ledger.with_policy(|_| Ok(())).is_ok() {
            let mut current = HashSet::new();
            for Warning { kind, path, message } in list_warnings(&runtime) {
                current.insert((kind, path.clone()));
                if !raised.contains(&(kind, path.clone())) {
                    tracing::warn!("{message}");
                    let details = json!({"node": format_path(&path), "message": message});
                    runtime.journal.enqueue_writes([Write::Event(Event { kind, scope: path, details })]);
                }
            }
            raised = current;
        }
        tokio::join!(runtime.polls.wait_for_poll(), tokio::time::sleep(Duration::from_secs(1)));
    }
}

fn check_low_gas(policy: &Policy<'_>) -> Option<Warning> {
    let (balance, operator) = (policy.spending.get_operator_balance(), policy.tree.info.operator);
    let is_low = !policy.tree.info.exited && balance <= U256::from(LOW_GAS_CHILD_COUNT) * policy.estimate_child_cost();
    let message = format!("The operator {operator} has only {} for gas. Send it ether.", format_ether(balance));
    is_low.then(|| Warning { kind: "low_gas", path: String::new(), message })
}

fn check_guardrails(policy: &Policy<'_>) -> Option<Warning> {
    let guardrails = &policy.rules.guardrails;
    let (kind, message) = match guardrails.get_load_error() {
        Some(load_error) => ("guardrails_damaged", format!("{load_error} Run `companion owner guardrails`.")),
        None => {
            let domain = quote_text(guardrails.find_invalid_domain()?);
            (
                "invalid_guardrail",
                format!("The guardrails list {domain}, which is not a domain and matches nothing. Correct it."),
            )
        }
    };
    Some(Warning { kind, path: String::new(), message })
}

/// The warning for `gaps`, the block ranges whose logs no node had. `None` if there are none.
pub fn describe_gaps(gaps: &[std::ops::RangeInclusive<u64>]) -> Option<String> {
    let (first, last) = (gaps.first()?.start(), gaps.last()?.end());
    let block_count: u64 = gaps.iter().map(|gap| gap.end() - gap.start() + 1).sum();
    Some(format!(
        "The history has a gap: the logs of {block_count} blocks from {first} to {last} were pruned, so activity and \
         totals may lack what happened there. Balances and used keys are read from the chain."
    ))
}

/// Warns of a service id in the guardrails that is not configured: a mistyped id would silently block nothing.
fn check_service_ids(policy: &Policy<'_>) -> Option<Warning> {
    let is_unknown = |id: &&String| policy.rules.services.iter().all(|service| !service.id.eq_ignore_ascii_case(id));
    let id = quote_text(policy.rules.guardrails.list_services().find(is_unknown)?);
    let message = format!("The guardrails name the service {id}, which paymentServices lacks. Check its spelling.");
    Some(Warning { kind: "unknown_service", path: String::new(), message })
}

/// Warns of mandates that expire within a day. Only the node that sets the expiry is reported, and a child only while
/// it holds funds.
fn list_expiry_warnings<'p>(policy: &'p Policy<'_>) -> impl Iterator<Item = Warning> + 'p {
    let is_near = |node: &&Node| {
        let parent = policy.tree.get_parent(node);
        node.mandate.expires_at <= policy.now + DAY
            && parent.is_none_or(|parent| node.mandate.expires_at < parent.mandate.expires_at && !node.is_empty())
            && policy.tree.get_state(node, policy.now).0 == State::Active
    };
    policy.tree.nodes().filter(is_near).map(|node| {
        let remedy = if node.path.is_empty() {
            "Extend it with `companion owner mandate`."
        } else {
            "Its parent can then reclaim its funds."
        };
        let message = format!(
            "The mandate of \"{}\" ends at {}. {remedy}",
            node.get_name(),
            format_date(node.mandate.expires_at)
        );
        Warning { kind: "near_expiry", path: node.path.clone(), message }
    })
}
