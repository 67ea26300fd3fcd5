//! The `error` and the `next` step of an operation's result.

use companion_core::error::{ApiError, Code};
use companion_core::evidence::Evidence;
use companion_core::operation::{Operation, OperationState, Status};
use companion_core::text::{format_date, quote_truncated_text};

use crate::operations::{Content, Details, OperationSummary};

pub(super) fn get_operation_error(operation: &Operation) -> Option<ApiError> {
    match (operation.get_status(), &operation.state) {
        (_, OperationState::Refused(error)) => Some(error.clone()),
        _ if operation.get_evidence() == Evidence::Conflicting => Some(Code::OperationConflict.with_message(
            "The chain shows this key used for other terms, so this operation moved nothing.",
            "Tell the user: another daemon may be running with the same recovery words. getCapitalActivity shows its transaction.",
        )),
        (Status::Failed, _) => {
            let is_refunded = operation.get_vault_authorization().is_some_and(|authorization| authorization.is_used());
            let end =
                if is_refunded { "The pocket's money is back in the vault" } else { "Its deadline passed unused" };
            let cause = operation.last_error.as_ref().map(|last_error| format!("{} ", last_error.message)).unwrap_or_default();
            let code = operation.last_error.as_ref().map_or(Code::NotSettled, |last_error| last_error.code);
            Some(code.with_message(format!("{cause}{end}, so nothing was paid."), "To try again, use a new operationKey."))
        }
        (Status::Confirmed, _) if !operation.is_paid_but_undelivered() => None,
        _ => operation.last_error.clone(),
    }
}

pub(super) fn describe_next_step(
    operation: &Operation,
    summary: &OperationSummary,
    content: Option<&Content>,
    replayed: bool,
) -> String {
    let is_truncated = operation.get_delivery().is_some_and(|delivery| delivery.truncated);
    let hint = match summary.status {
        Status::AwaitingApproval => {
            "Nothing is signed. Show approvalUrl to the user; it goes on by itself once the owner approves. Then call \
             getOperationStatus with this operationKey and waitSeconds."
                .into()
        }
        Status::Pending => describe_unsettled_error(operation, &summary.details)
            .unwrap_or("Money may have moved. Ask again with the same operationKey, never with a new one.".into()),
        Status::Failed => "No money moved, and none can under this key. To try again, use a new operationKey.".into(),
        Status::Confirmed if operation.is_adopted() => {
            "The chain shows this key as used. Its record and any content were lost with the journal.".into()
        }
        Status::Confirmed if is_truncated => {
            "Only the start of the content is here; readContent gives all that was kept. Tell the user; a new \
             operationKey would make the request again, at its price."
                .into()
        }
        Status::Confirmed if operation.is_paid_but_undelivered() => {
            "The seller was paid and did not deliver. Tell the user; a new operationKey would pay again.".into()
        }
        Status::Confirmed if !operation.has_result() => {
            "It is paid. Ask again with the same operationKey for the content.".into()
        }
        Status::Confirmed => describe_content(operation, content),
    };
    if !replayed {
        return hint;
    }
    let first_used = format_date(operation.header.created_at);
    format!(
        "This key was first used at {first_used}, so this call moved nothing; a new purchase needs a new key. {hint}"
    )
}

/// The next-step hint for the `content` of a purchase that succeeded.
fn describe_content(operation: &Operation, content: Option<&Content>) -> String {
    let delivery = operation.get_delivery();
    let mut hint = match delivery.filter(|delivery| delivery.http_status == Some(202)) {
        Some(accepted) => {
            let location = accepted.headers.get("location").map(|url| quote_truncated_text(url, 2000));
            let target = location.map_or("The content and responseHeaders may say where the result will be.".into(), |url| {
                format!("Get the result from {url} with fetchPaid, a new operationKey and maxAmount \"0\", so that it cannot pay again.")
            });
            format!("The seller accepted the request (HTTP 202) and has not finished. {target}")
        }
        None => "Done.".to_owned(),
    };
    if content.is_some_and(|content| content.content_encoding.is_some()) {
        hint += " The content is binary; readContent gives it as base64, from offset 0.";
    } else if content.is_some_and(|content| content.next_offset.is_some()) {
        hint += " readContent gives the rest of the content, from nextOffset.";
    }
    hint
}

/// The next-step hint when the seller has returned an error and has not settled.
fn describe_unsettled_error(operation: &Operation, details: &Details) -> Option<String> {
    let (status, authorization) = (
        operation.get_seller_error()?,
        operation.get_seller_authorization().filter(|authorization| !authorization.is_used())?,
    );
    let (price, deadline) = (details.amount_display.as_ref()?, format_date(authorization.deadline));
    Some(format!(
        "The seller answered HTTP {status} and has not taken the {price}, which it can until {deadline}. A corrected \
         request needs a new operationKey and costs {price}; if the seller still takes this payment, you pay both. \
         getOperationStatus with this key tells."
    ))
}

/// The error of a purchase whose record is lost, and whose logs show a refund.
pub(super) fn build_refunded_error() -> ApiError {
    Code::NotDelivered.with_message(
        "The pocket's money is back in the vault, so nothing was paid.",
        "To try again, use a new operationKey.",
    )
}
