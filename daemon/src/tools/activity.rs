//! Tools that read the activity history, operation status and purchased content.

use std::sync::Arc;
use std::time::Duration;

use companion_api::operations::{
    ActivityItem, ActivityPage, Content, Details, OperationResult, OperationSummary, RecordType,
};
use companion_api::presenter::Presenter;
use companion_api::requests::activity::*;
use companion_core::error::{Code, Result, build_argument_error};
use companion_core::names::{format_path, is_within};
use companion_core::operation::{Operation, OperationHeader};
use companion_core::text::{format_date, format_list, quote_text};
use companion_store::journal::{Record, RecordFilter};

use super::call::{Call, get_wait_timeout};
use super::table::RunTool;
use super::tree::parse_cursor;

const MAX_NAMED_NODES: usize = 10;

impl RunTool for GetCapitalActivity {
    type Output = ActivityPage;

    async fn run_tool(self, call: &Call) -> Result<ActivityPage> {
        let (runtime, mut context) = (call.get_runtime(), call.load_context().await?);
        let top = match &self.node_id {
            Some(name) => call.resolve_visible_node(&mut context, "nodeId", name).await?,
            None => context.actor.clone(),
        };
        let limit = self.limit.unwrap_or(20).clamp(1, 1000);
        let record_type = self.r#type.map(|kind| ["operation", "refusal", "chain"][kind as usize]);
        let before = parse_cursor(self.cursor)?;
        let filter =
            RecordFilter { viewer: &context.caller.path, subtree: &top.path, record_type, before, limit: limit + 1 };
        runtime.history.wait_for_indexer(context.tree.block.number).await;
        let mut records = runtime.journal.list_records(filter).await?;
        let has_more = records.len() > limit as usize;
        records.truncate(limit as usize);
        let next = records.last().filter(|_| has_more).map(|(position, _)| position.to_string());

        let operations = records.iter().filter_map(|(_, record)| match record {
            Record::Operation(operation) => Some(&**operation),
            _ => None,
        });
        let mut described = call.get_results().describe_operations(&operations.collect::<Vec<_>>()).await?.into_iter();
        let items = records.into_iter().map(|(_, record)| format_record(call.get_presenter(), record, &mut described));
        Ok(ActivityPage { items: items.collect(), next_cursor: next })
    }
}

impl RunTool for GetOperationStatus {
    type Output = OperationResult;

    async fn run_tool(self, call: &Call) -> Result<OperationResult> {
        let operation = find_operation(call, &self.operation_key, get_wait_timeout(self.wait_seconds, 0)).await?;
        call.get_results().build_result(&operation, false).await
    }
}

impl RunTool for ReadContent {
    type Output = Content;

    async fn run_tool(self, call: &Call) -> Result<Content> {
        let operation = find_operation(call, &self.operation_key, Duration::ZERO).await?;
        let delivery = operation.get_delivery();
        let delivery = delivery.filter(|delivery| delivery.http_status.is_some());
        let delivery = delivery.ok_or_else(|| {
            build_argument_error("This operation has no content.", "getOperationStatus shows its state.")
        })?;
        call.get_results().read_content(operation.header.id, delivery, self.offset.unwrap_or(0).into(), true).await
    }
}

/// Finds the caller's operation with `key`, or else the one that another caller made for the acting node.
async fn find_operation(call: &Call, key: &str, wait: Duration) -> Result<Arc<Operation>> {
    let (runtime, context) = (call.get_runtime(), call.load_context().await?);
    let header =
        OperationHeader { kind: "unknown".into(), ..call.build_header(&context.caller, &context.actor, key, ()) };
    let own = runtime.operations.find_operation(header.clone(), Duration::ZERO).await?;
    let is_own_meant = own.as_ref().is_some_and(|operation| is_within(&operation.header.actor, &context.actor.path));
    let mut found_header =
        if is_own_meant { None } else { runtime.operations.find_other_caller_header(&header).await? };
    if found_header.is_none() && !is_own_meant && context.actor.is_below(&context.caller) {
        // The acting node may have used the key itself, for one of its descendants.
        let of_actor =
            OperationHeader { kind: header.kind.clone(), ..call.build_header(&context.actor, &context.actor, key, ()) };
        found_header = runtime.operations.find_operation(of_actor.clone(), Duration::ZERO).await?.map(|_| of_actor);
    }
    let found = match (found_header, own) {
        (Some(other), _) => runtime.operations.find_operation(other, wait).await?,
        (None, Some(own)) if !own.has_result() && !wait.is_zero() => {
            runtime.operations.find_operation(header, wait).await?
        }
        (None, own) => own,
    };
    if let Some(operation) = found {
        return Ok(operation);
    }
    Err(match &runtime.journal.find_actors_of_key(key, &context.caller.path).await?[..] {
        [] => Code::NotFound.with_message(
            format!("No operation of yours has the key {}, so nothing was signed under it.", quote_text(key)),
            "A refused call leaves its key unused. Make the call again with this key.",
        ),
        actors => Code::NotFound.with_message(
            format!(
                "No operation of yours has the key {}, but these nodes have used it: {}. `as` shows a node's operation.",
                quote_text(key),
                format_list(actors.iter().take(MAX_NAMED_NODES).map(|path| quote_text(format_path(path))))
            ),
            "Call again with `as` set to that node.",
        ),
    })
}

/// `summaries` has one item for each operation among the records, in order.
fn format_record(
    presenter: &Presenter,
    record: Record,
    summaries: &mut impl Iterator<Item = OperationSummary>,
) -> ActivityItem {
    let build_item = |record_type, time, status: &str, details| ActivityItem {
        r#type: record_type,
        time: format_date(time),
        operation_key: None,
        status: status.into(),
        r#final: None,
        created_at: None,
        details,
    };
    match record {
        Record::Operation(operation) => {
            let summary = summaries.next().expect("each operation was described");
            ActivityItem {
                operation_key: Some(Some(summary.operation_key)),
                r#final: Some(summary.r#final),
                created_at: Some(summary.created_at),
                ..build_item(
                    RecordType::Operation,
                    operation.header.created_at,
                    &summary.status.to_string(),
                    summary.details,
                )
            }
        }
        Record::Refusal(record) => {
            let node = format_path(&record.actor).into();
            let details = Details { kind: record.kind, node, error: Some(record.refusal), ..Details::default() };
            ActivityItem {
                operation_key: Some(record.key),
                ..build_item(RecordType::Refusal, record.time, "refused", details)
            }
        }
        Record::Chain(event, path) => {
            build_item(RecordType::Chain, event.time, "confirmed", presenter.describe_chain_event(&event, &path))
        }
    }
}
