//! The tools as workers see them.

use std::sync::Arc;

use alloy::primitives::Address;
use companion_api::errors::ErrorResult;
use companion_api::operations::{OperationResult, OperationSummary};
use companion_api::presenter::Presenter;
use companion_core::error::Result;
use companion_core::mandate::Mandate;
use companion_core::operation::{Operation, Status};
use companion_workers::{ToolHost, ToolReply, TurnEnd};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::table::{self, Effect};
use super::{Caller, ToolDispatcher};

impl ToolHost for ToolDispatcher {
    fn list_tools(&self, mandate: &Mandate) -> Vec<&'static Value> {
        table::TOOLS.iter().filter(|tool| tool.is_listed_for_worker(mandate)).map(|tool| &tool.listing).collect()
    }

    fn call_tool(self: Arc<Self>, vault: Address, name: String, arguments: Value) -> BoxFuture<'static, ToolReply> {
        Box::pin(async move {
            match self.dispatch_call(Caller::Worker(vault), &name, arguments).await {
                Ok(json) => {
                    ToolReply { turn_end: find_turn_end(&name, json.get()), json: json.get().into(), is_error: false }
                }
                Err(error) => {
                    ToolReply { turn_end: None, json: json!(ErrorResult { error }).to_string(), is_error: true }
                }
            }
        })
    }

    fn build_result<'a>(&'a self, operation: &'a Operation) -> BoxFuture<'a, Result<OperationResult>> {
        Box::pin(self.results.build_result(operation, false))
    }

    fn get_presenter(&self) -> &Presenter {
        &self.results.presenter
    }
}

/// A turn ends at a submitted result, and at an operation of the worker's own that waits for the owner.
fn find_turn_end(name: &str, json: &str) -> Option<TurnEnd> {
    match table::find_tool(name)?.effect {
        _ if name == "submitResult" => Some(TurnEnd::Submitted),
        Effect::Reads | Effect::Controls => None,
        Effect::Spends | Effect::Narrows => {
            let summary: OperationSummary = serde_json::from_str(json).expect("the tool returns an operation");
            (summary.status == Status::AwaitingApproval).then_some(TurnEnd::AwaitingApproval(summary.operation_key))
        }
    }
}
