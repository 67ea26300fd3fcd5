//! Admission of operations: policy evaluation, owner approval and the hold on funds.

use std::sync::Arc;

use alloy_primitives::aliases::U40;
use alloy_primitives::{Address, B256, U256, keccak256};

use super::{DurabilityLevel, Entry, Ledger};
use crate::action::Action;
use crate::approval::{
    APPROVAL_LIFETIME, AmountApproval, Approval, Decision, GuardrailException, OwnerMessage, SETTLEMENT_GRACE, Subject,
};
use crate::authorization::{AuthorizationState, BlockObservation, MAX_VALIDITY_SECONDS, TrackedAuthorization};
use crate::error::{ApiError, Code, Result, build_argument_error};
use crate::evidence::Evidence;
use crate::names::{decode_label, join_path};
use crate::operation::{Admission, Operation, OperationHeader, OperationState, Step};
use crate::policy::ApprovalRequirement;
use crate::policy::mandates::build_name_taken_error;
use crate::purchase::Terms;
use crate::text::format_date;
use crate::tree::{Node, State, Tree};

/// The maximum number of pending approvals per caller, so that one caller cannot flood the owner.
const MAX_PENDING_APPROVALS: usize = 20;

impl Ledger {
    /// Registers a new operation. The caller has made sure that its key is unused.
    pub fn register_operation(&mut self, operation: Operation) -> Arc<Operation> {
        let operation = Arc::new(operation);
        let entry = Entry { operation: operation.clone(), durability: DurabilityLevel::InMemory };
        assert!(self.open.insert(operation.header.id, entry).is_none(), "a key is claimed once");
        operation
    }

    /// Registers a key that the chain shows as used and that the journal does not know, because it was lost. Nothing is
    /// signed for it; it is only followed until it is final.
    pub fn adopt_operation(&mut self, header: OperationHeader, observation: BlockObservation, unix_time: u64) {
        let (id, deadline) = (header.id, self.get_current_time(unix_time) + MAX_VALIDITY_SECONDS);
        let spend = TrackedAuthorization {
            state: AuthorizationState::Used(observation),
            ..TrackedAuthorization::new(header.vault, id, deadline)
        };
        let admission = Admission {
            spend,
            epoch: 0,
            branch: None,
            gas_reserved: U256::ZERO,
            gas_paid: U256::ZERO,
            evidence: Evidence::Assumed,
        };
        self.register_operation(Operation::new(header, None, None));
        self.update_operation(id, |operation| operation.state = OperationState::Admitted(admission));
    }

    /// Whether a purchase may contact its seller now. If not, the owner has been asked.
    pub fn admit_request(&mut self, id: B256, unix_time: u64) -> Result<bool> {
        let Some(operation) = self.find_at_step(id, Step::Probe) else { return Ok(false) };
        let tree = self.get_fresh_tree(unix_time)?.clone();
        let purchase = operation.purchase.as_ref().expect("only a purchase probes");
        match self
            .build_policy(&tree, unix_time)
            .evaluate_request(tree.require_node(operation.header.vault)?, purchase)?
        {
            Some(requirement) if operation.find_granted_approval(requirement.subject).is_none() => {
                self.request_approval(&operation, requirement, &tree, unix_time).map(|()| false)
            }
            _ => Ok(true),
        }
    }

    /// Fixes the offer that a purchase will pay. `ephemeral_account` is the address to use if the offer needs one.
    pub fn accept_terms(&mut self, id: B256, terms: Terms, ephemeral_account: Option<Address>) {
        self.update_operation(id, |operation| {
            assert!(!operation.state.is_admitted(), "terms never change once they may have been signed");
            operation.set_terms(terms, ephemeral_account);
        });
    }

    /// Evaluates the policy. If allowed, the operation holds its funds and may be signed once the change is stored. An
    /// error changes nothing, so that the caller can retry on a newer snapshot.
    pub fn admit_operation(&mut self, id: B256, unix_time: u64) -> Result<()> {
        let Some(operation) = self.find_at_step(id, Step::Admit) else { return Ok(()) };
        let tree = self.get_fresh_tree(unix_time)?.clone();
        let (policy, actor) = (self.build_policy(&tree, unix_time), tree.require_node(operation.header.vault)?);
        let action = operation.action.as_ref().expect("an operation is admitted with its action");
        if let Some(deadline) = operation.not_after.filter(|deadline| *deadline <= policy.now) {
            return Err(build_argument_error(
                format!("The deadline, {}, has passed.", format_date(deadline)),
                "Give a later one, or none.",
            ));
        }
        if operation.approvals.iter().any(|approval| policy.now >= approval.expires_at + SETTLEMENT_GRACE) {
            return Err(Code::ApprovalExpired
                .with_message("The owner's approval has run out.", "To ask again, use a new operationKey."));
        }
        self.check_no_conflict(action, actor)?;
        check_within_approved_terms(&operation)?;
        if let Some(requirement) = policy.evaluate_action(actor, action, operation.purchase.as_ref())?
            && !is_covered(&operation, &requirement, &tree)
        {
            return self.request_approval(&operation, requirement, &tree, unix_time);
        }
        let admission = self.build_admission(&operation, &tree, unix_time)?;
        self.update_operation(id, |operation| operation.state = OperationState::Admitted(admission));
        Ok(())
    }

    /// The open operation that has this approval.
    pub fn find_by_approval(&self, approval_id: &str) -> Option<&Arc<Operation>> {
        self.iter_operations().find(|operation| operation.approvals.iter().any(|approval| approval.id == approval_id))
    }

    /// Decides an approval, once and irreversibly. The caller has checked the owner's signature.
    pub fn decide_approval(&mut self, approval_id: &str, decision: Decision, unix_time: u64) -> Result<()> {
        let now = self.get_current_time(unix_time);
        let is_open = |approval: &Approval| {
            approval.id == approval_id
                && (now < approval.expires_at || matches!(decision, Decision::Expired | Decision::Cancelled))
        };
        let id = self
            .find_by_approval(approval_id)
            .filter(|it| it.get_pending_approval().is_some_and(is_open))
            .map(|it| it.header.id);
        let id = id.ok_or_else(|| {
            Code::AlreadyDecided
                .with_message(format!("Approval {approval_id} is no longer open."), "A decision is for good.")
        })?;
        let error = match decision {
            Decision::Approved(_) => None,
            Decision::Rejected => Some(
                Code::ApprovalRejected
                    .with_message("The owner rejected this.", "Do not ask again unless the user tells you to."),
            ),
            Decision::Expired => Some(
                Code::ApprovalExpired
                    .with_message("The owner did not decide in time.", "To ask again, use a new operationKey."),
            ),
            Decision::Cancelled => Some(Code::NodeInactive.with_message(
                "The node was closed, revoked or superseded before the owner decided.",
                "Nothing was signed. Ask again from a node that is active, with a new operationKey.",
            )),
        };
        self.update_operation(id, |operation| {
            operation.state = error.map_or(OperationState::Unadmitted, OperationState::Refused);
            operation.approvals.last_mut().expect("it has an open approval").decision = Some(decision);
        });
        Ok(())
    }

    /// Cancels the pending approvals of the nodes whose paths `is_ended` accepts.
    pub fn cancel_approvals(&mut self, is_ended: impl Fn(&str) -> bool, unix_time: u64) {
        let affected =
            self.iter_operations().filter_map(|it| it.get_pending_approval().filter(|_| is_ended(&it.header.actor)));
        for id in affected.map(|approval| approval.id.clone()).collect::<Vec<_>>() {
            self.decide_approval(&id, Decision::Cancelled, unix_time).expect("an open approval can be cancelled");
        }
    }

    pub(super) fn cancel_approvals_of_ended_nodes(&mut self, unix_time: u64) {
        let Some(tree) = self.get_tree().cloned() else { return };
        let now = self.get_current_time(unix_time);
        let is_ended =
            |path: &str| tree.find_by_path(path).is_some_and(|node| tree.get_state(node, now).0 >= State::Superseded);
        self.cancel_approvals(is_ended, unix_time);
    }

    /// Drops an offer that went stale while the owner decided, so that the seller is asked again.
    pub fn clear_terms(&mut self, id: B256) {
        self.update_operation(id, |operation| {
            if let Some(purchase) = operation.purchase.as_mut().filter(|_| !operation.state.is_admitted()) {
                (operation.action, purchase.terms, purchase.ephemeral_account) = (None, None, None);
            }
        });
    }

    pub(super) fn find_at_step(&self, id: B256, step: Step) -> Option<Arc<Operation>> {
        self.get_operation(id).filter(|operation| operation.get_next_step() == step).cloned()
    }

    /// Builds the `Admission` of an operation that the policy allows at `unix_time`.
    fn build_admission(&self, operation: &Operation, tree: &Tree, unix_time: u64) -> Result<Admission> {
        let (policy, actor) = (self.build_policy(tree, unix_time), tree.require_node(operation.header.vault)?);
        let terms = operation.get_terms().filter(|_| operation.get_ephemeral_account().is_none());
        let window = terms.map_or(self.rules.intent_window, |terms| terms.window);
        let deadline = (policy.now + window).min(operation.not_after.unwrap_or(u64::MAX));

        Ok(Admission {
            spend: TrackedAuthorization::new(actor.vault, operation.header.id, deadline),
            epoch: tree.info.epoch,
            branch: tree.find_branch(actor).map(|branch| branch.vault),
            gas_reserved: operation.action.as_ref().map(|action| policy.estimate_gas_cost(action)).unwrap_or_default(),
            gas_paid: U256::ZERO,
            evidence: Evidence::Assumed,
        })
    }

    fn request_approval(
        &mut self,
        operation: &Operation,
        requirement: ApprovalRequirement,
        tree: &Tree,
        unix_time: u64,
    ) -> Result<()> {
        let (header, now) = (&operation.header, self.get_current_time(unix_time));
        if operation.approvals.iter().any(|earlier| earlier.subject == requirement.subject) {
            return Err(build_changed_terms_error());
        }
        let is_pending =
            |other: &&Arc<Operation>| other.header.caller == header.caller && other.get_pending_approval().is_some();
        if self.iter_operations().filter(is_pending).count() >= MAX_PENDING_APPROVALS {
            return Err(Code::RateLimited.with_message(
                format!(
                    "{} This caller already has {MAX_PENDING_APPROVALS} requests waiting for the owner.",
                    requirement.rule
                ),
                "Wait until the owner has decided some of them.",
            ));
        }
        let expires_at = (now + APPROVAL_LIFETIME).min(operation.not_after.unwrap_or(u64::MAX));
        let seed = keccak256([&header.id[..], &self.rules.approval_salt[..], &[requirement.subject as u8]].concat());
        let approval = Approval {
            id: hex::encode(&seed[..12]),
            message: build_owner_message(
                operation,
                requirement.subject,
                tree,
                U40::saturating_from(expires_at + SETTLEMENT_GRACE),
            ),
            subject: requirement.subject,
            rule: requirement.rule,
            recipient: operation.get_recipient(),
            requested_at: now,
            expires_at,
            decision: None,
        };
        self.update_operation(header.id, |operation| operation.approvals.push(approval));
        Ok(())
    }

    /// Rejects an `action` that conflicts with one in flight. The snapshot does not show the first yet, and the chain
    /// would reject the second.
    fn check_no_conflict(&self, action: &Action, actor: &Node) -> Result<()> {
        if !matches!(action, Action::Spawn { .. } | Action::Tighten { .. } | Action::AddLiquidity { opens: true, .. }) {
            return Ok(());
        }
        let busy = |what: &str| {
            Code::RateLimited.with_message(format!("{what} is still on its way."), "Call again once it is confirmed.")
        };
        for other in self.list_relayable() {
            let is_same_vault = other.header.vault == actor.vault;
            match (action, &other.action) {
                (Action::Spawn { label, .. }, Some(Action::Spawn { label: taken, .. }))
                    if is_same_vault && label == taken =>
                {
                    return Err(build_name_taken_error(&join_path(&actor.path, &decode_label(*label))));
                }
                (Action::Tighten { target, .. }, Some(Action::Tighten { target: same, .. })) if target == same => {
                    return Err(busy("Another change to this mandate"));
                }
                (Action::AddLiquidity { .. }, Some(Action::AddLiquidity { opens: true, .. })) if is_same_vault => {
                    return Err(busy("Another position of this vault"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// An approval covers `requirement` only if the owner signed what would be asked now. The contracts check an exact
/// amount, and the daemon's own exception also covers a lower one.
fn is_covered(operation: &Operation, requirement: &ApprovalRequirement, tree: &Tree) -> bool {
    operation.find_granted_approval(requirement.subject).is_some_and(|approval| {
        let expiry = U40::saturating_from(approval.expires_at + SETTLEMENT_GRACE);
        let mut required = build_owner_message(operation, requirement.subject, tree, expiry);
        if let (OwnerMessage::Exception(required), OwnerMessage::Exception(signed)) = (&mut required, &approval.message)
        {
            required.amount = required.amount.max(signed.amount);
        }
        approval.recipient == operation.get_recipient() && approval.message == required
    })
}

/// A seller is asked again after an approval of its price or payee. Its new offer must be at most the approved amount
/// and to the same payee, even if no rule requires approval of that offer.
fn check_within_approved_terms(operation: &Operation) -> Result<()> {
    let Some(terms) = operation.get_terms() else { return Ok(()) };
    let is_within = |approval: &Approval| {
        approval.recipient == Some(terms.payee)
            && approval.message.get_amount().is_some_and(|it| terms.price.amount <= it.amount)
    };
    let mut of_terms = operation.approvals.iter().filter(|approval| approval.subject != Subject::Request);
    if of_terms.all(is_within) { Ok(()) } else { Err(build_changed_terms_error()) }
}

fn build_changed_terms_error() -> ApiError {
    Code::ApprovalExpired.with_message(
        "The terms changed after the owner approved them.",
        "To ask about the new terms, use a new operationKey.",
    )
}

fn build_owner_message(operation: &Operation, subject: Subject, tree: &Tree, expiry: U40) -> OwnerMessage {
    let (vault, key, purchase) = (operation.header.vault, operation.header.id, operation.purchase.as_ref());
    let money = operation.get_outflows().first().or(purchase.map(|purchase| &purchase.max_price));
    let (asset, amount) = money.map(|money| (money.asset, money.amount)).expect("only spending needs approval");
    if let (Subject::Amount, Some(action)) = (subject, &operation.action) {
        let (route, counter) = action.get_approval_route().expect("only routed actions have a threshold");
        let (epoch, route, payee) = (tree.info.epoch, route as u8, action.get_payee().unwrap_or_default());
        let message =
            AmountApproval { vault, epoch, key, route, asset, payee, amount, counter_amount: counter, expiry };
        return OwnerMessage::Approval(message);
    }
    let request = purchase.map(|purchase| format!("{} {}", purchase.request.method, purchase.request.url));
    let (request, payee) = (request.unwrap_or_default(), operation.get_recipient().unwrap_or_default());
    OwnerMessage::Exception(GuardrailException { vault, key, request, payee, asset, amount, expiry })
}
