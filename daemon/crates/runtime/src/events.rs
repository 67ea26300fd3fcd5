//! Which events a change of an operation raises.

use companion_core::ledger::Change;
use companion_core::operation::Operation;

pub(crate) fn list_event_kinds(
    Change { stored, operation, .. }: &Change,
) -> impl Iterator<Item = &'static str> + use<> {
    let before = stored.as_deref();
    let decided = |operation: &Operation| operation.approvals.iter().filter(|it| it.decision.is_some()).count();
    let delivery = |operation: &Operation| Some(operation.get_delivery()?.delivered);
    let happened = [
        (
            "operation",
            before.is_none_or(|it| (it.get_status(), delivery(it)) != (operation.get_status(), delivery(operation))),
        ),
        ("approval_requested", before.map_or(0, |it| it.approvals.len()) < operation.approvals.len()),
        ("approval_decided", before.map_or(0, decided) < decided(operation)),
        (
            "paid_not_delivered",
            operation.is_paid_but_undelivered() && !before.is_some_and(Operation::is_paid_but_undelivered),
        ),
    ];
    happened.into_iter().filter_map(|(kind, has_happened)| has_happened.then_some(kind))
}
