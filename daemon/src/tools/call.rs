//! One tool call in progress: its caller, acting node and operation key.

use std::sync::Arc;
use std::time::Duration;

use alloy::primitives::keccak256;
use companion_api::operations::OperationResult;
use companion_api::presenter::Presenter;
use companion_core::action::{Action, TokenAmount};
use companion_core::asset::Asset;
use companion_core::error::{Code, Result, build_argument_error};
use companion_core::evidence::LogPattern;
use companion_core::operation::{Operation, OperationHeader};
use companion_core::policy::mandates::check_active;
use companion_core::tree::{Node, Tree};
use companion_runtime::Runtime;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::table::{Effect, Tool};
use super::{Caller, ToolDispatcher, schema};
use crate::results::ResultBuilder;

pub(super) const DEFAULT_WAIT_SECONDS: u64 = 40;
/// Below Codex's tool timeout of 300 s.
const MAX_WAIT_SECONDS: u64 = 280;

pub(super) struct Call {
    pub(super) dispatcher: Arc<ToolDispatcher>,
    pub(super) tool: &'static Tool,
    pub(super) caller: Caller,
    pub(super) acting_as: Option<String>,
    pub(super) key: Option<String>,
    pub(super) wait_timeout: Duration,
}

/// The calling and acting nodes, resolved in one tree snapshot.
pub(super) struct CallContext {
    pub(super) tree: Arc<Tree>,
    pub(super) caller: Node,
    pub(super) actor: Node,
}

impl Call {
    /// Extracts the arguments that all tools share, and returns the remaining ones.
    pub(super) fn new(
        dispatcher: Arc<ToolDispatcher>,
        tool: &'static Tool,
        caller: Caller,
        arguments: Value,
    ) -> (Self, Result<Map<String, Value>>) {
        let mut call = Self {
            dispatcher,
            tool,
            caller,
            acting_as: None,
            key: None,
            wait_timeout: get_wait_timeout(None, DEFAULT_WAIT_SECONDS),
        };
        let rest = call.take_common_arguments(arguments);
        (call, rest)
    }

    /// Calls the tool `name`, which is an operation, with the same caller and acting node.
    pub(super) async fn call_tool(&self, name: &str, mut arguments: Value) -> Result<OperationResult> {
        arguments["as"] = json!(self.acting_as);
        let json = Box::pin(self.dispatcher.dispatch_call(self.caller, name, arguments)).await?;
        Ok(serde_json::from_str(json.get()).expect("the tool returns an `OperationResult`"))
    }

    pub(super) fn get_results(&self) -> &ResultBuilder {
        &self.dispatcher.results
    }

    pub(super) fn get_presenter(&self) -> &Presenter {
        &self.dispatcher.results.presenter
    }

    pub(super) fn get_runtime(&self) -> &Arc<Runtime> {
        &self.dispatcher.runtime
    }

    /// Resolves the caller and the acting node. Read-only tools first ensure that the snapshot is recent.
    pub(super) async fn load_context(&self) -> Result<CallContext> {
        self.load_context_as(self.acting_as.as_deref()).await
    }

    /// Like `load_context`, but `name` (a tool's `nodeId` argument) overrides `as`.
    pub(super) async fn load_context_as(&self, name: Option<&str>) -> Result<CallContext> {
        let runtime = self.get_runtime();
        let tree = match self.tool.effect {
            Effect::Reads => runtime.polls.get_recent_tree().await?,
            Effect::Controls => runtime.ledger.get_tree()?,
            Effect::Spends | Effect::Narrows => {
                runtime.ledger.get_tree().or_else(|error| runtime.ledger.check_writable().and(Err(error)))?
            }
        };
        let caller = self.resolve_caller(&tree)?.clone();
        let mut context = CallContext { tree, actor: caller.clone(), caller };
        if let Some(name) = name.or(self.acting_as.as_deref()) {
            context.actor = self.resolve_visible_node(&mut context, "as", name).await?;
        }
        Ok(context)
    }

    /// Resolves `name`; errors name `argument`. An unknown node may be new, so the snapshot is refreshed once.
    pub(super) async fn resolve_node(&self, context: &mut CallContext, argument: &str, name: &str) -> Result<Node> {
        if context.tree.resolve_node(name, &context.actor).is_err() {
            self.get_runtime().polls.refresh_snapshot().await;
            context.tree = self.get_runtime().ledger.get_tree()?;
        }
        context.tree.resolve_node(name, &context.actor).cloned().map_err(|error| error.with_argument_name(argument))
    }

    /// Like `resolve_node`, but fails with `Forbidden` for a node outside the acting node's subtree.
    pub(super) async fn resolve_visible_node(
        &self,
        context: &mut CallContext,
        argument: &str,
        name: &str,
    ) -> Result<Node> {
        let node = self.resolve_node(context, argument, name).await?;
        check_in_subtree(&node, &context.actor).map(|()| node).map_err(|error| error.with_argument_name(argument))
    }

    /// Resolves the acting node in `tree`, without an RPC request.
    pub(super) fn resolve_actor<'t>(&self, tree: &'t Tree) -> Result<&'t Node> {
        let caller = self.resolve_caller(tree)?;
        let actor = self.acting_as.as_ref().map_or(Ok(caller), |name| tree.resolve_node(name, caller))?;
        check_in_subtree(actor, caller).map(|()| actor)
    }

    /// Parses an asset and an amount, each given as (argument name, value).
    pub(super) fn parse_money(
        &self,
        (asset_argument, asset): (&str, &str),
        amount: (&str, &str),
    ) -> Result<TokenAmount> {
        parse_asset_amount(
            &self
                .get_runtime()
                .get_assets()
                .parse_asset(asset)
                .map_err(|error| error.with_argument_name(asset_argument))?,
            amount,
        )
    }

    /// Builds the header for `caller`'s `key`. The fingerprint covers the tool, the actor and the normalised arguments.
    pub(super) fn build_header(
        &self,
        caller: &Node,
        actor: &Node,
        key: &str,
        arguments: impl Serialize,
    ) -> OperationHeader {
        OperationHeader {
            id: self.get_runtime().keys.derive_operation_id(caller.vault, key),
            key: key.to_owned(),
            kind: self.tool.name.to_owned(),
            fingerprint: keccak256(json!([self.tool.name, actor.vault, arguments]).to_string()),
            caller: caller.path.clone(),
            actor: actor.path.clone(),
            vault: actor.vault,
            created_at: self.get_runtime().ledger.get_policy_time(),
        }
    }

    /// Runs an operation under the call's key. `plan` runs only if the key is new. `pattern` matches its on-chain log.
    pub(super) async fn run_operation(
        &self,
        context: &CallContext,
        arguments: impl Serialize,
        pattern: LogPattern,
        plan: impl AsyncFnOnce(OperationHeader) -> Result<Operation>,
    ) -> Result<OperationResult> {
        let runtime = self.get_runtime();
        let key = self.key.clone().unwrap_or_else(|| format!("auto-{:032x}", rand::random::<u128>()));
        let header = self.build_header(&context.caller, &context.actor, &key, arguments);
        let planned = async {
            // An inactive node's agent may be of an earlier epoch, for which the policy gives a clearer error.
            if check_active(&context.tree, runtime.ledger.get_policy_time(), &context.actor).is_ok() {
                runtime.keys.check_agent(&context.tree, &context.actor)?;
            }
            plan(header.clone()).await
        };
        let outcome = runtime.operations.submit_operation(header.clone(), &pattern, planned, self.wait_timeout).await?;
        self.get_results().build_result(&outcome.operation, outcome.replayed).await
    }

    /// Like `run_operation`, for an `action` that the arguments fully determine.
    pub(super) async fn run_action(&self, context: &CallContext, action: Action) -> Result<OperationResult> {
        let pattern = LogPattern::from_action(&action, &context.actor.path, &context.tree);
        let plan = async |header| {
            action.get_payee().map(|payee| self.get_runtime().chain.network.check_recipient(payee)).transpose()?;
            Ok(Operation::new(header, Some(action.clone()), None))
        };
        self.run_operation(context, &action, pattern, plan).await
    }

    fn resolve_caller<'t>(&self, tree: &'t Tree) -> Result<&'t Node> {
        self.caller.get_vault().map_or(Ok(tree.get_root()), |vault| tree.require_node(vault))
    }

    fn take_common_arguments(&mut self, mut arguments: Value) -> Result<Map<String, Value>> {
        schema::coerce_argument("arguments", &mut arguments, &self.tool.listing["inputSchema"])?;
        let Value::Object(mut arguments) = arguments else {
            return Err(build_argument_error("The arguments must be one JSON object.", "Send {} if there are none."));
        };
        let mut text = |name: &str| match arguments.shift_remove(name) {
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(build_argument_error(format!("{name} must be a string."), "Put it in quotes.")),
            None => Ok(None),
        };
        self.acting_as = text("as")?;
        if matches!(self.tool.effect, Effect::Spends | Effect::Narrows) {
            match text("operationKey")? {
                Some(key) => self.key = Some(check_key(key)?),
                None if self.tool.effect == Effect::Spends => drop(check_key(String::new())?),
                None => {}
            }
            let seconds = arguments.shift_remove("waitSeconds").map(|seconds| {
                seconds.as_u64().ok_or_else(|| {
                    build_argument_error("waitSeconds must be a whole number.", "Give 0 to 280, or leave it out.")
                })
            });
            self.wait_timeout = get_wait_timeout(seconds.transpose()?, DEFAULT_WAIT_SECONDS);
        }
        Ok(arguments)
    }
}

/// Returns `seconds`, or else `default` seconds, capped at `MAX_WAIT_SECONDS`.
pub(super) fn get_wait_timeout(seconds: Option<u64>, default: u64) -> Duration {
    Duration::from_secs(seconds.unwrap_or(default).min(MAX_WAIT_SECONDS))
}

/// Parses `amount` of `asset`. Errors name `argument`.
pub(super) fn parse_asset_amount(asset: &Asset, (argument, amount): (&str, &str)) -> Result<TokenAmount> {
    Ok(TokenAmount {
        asset: asset.address,
        amount: asset.parse_amount(amount).map_err(|error| error.with_argument_name(argument))?,
    })
}

/// Rejects a zero amount. The error names `argument`.
pub(super) fn require_nonzero(argument: &str, money: TokenAmount) -> Result<TokenAmount> {
    if money.amount.is_zero() {
        Err(build_argument_error(format!("{argument} is zero."), "Give an amount above zero."))
    } else {
        Ok(money)
    }
}

fn check_key(key: String) -> Result<String> {
    if (1..=128).contains(&key.chars().count()) {
        return Ok(key);
    }
    Err(build_argument_error(
        "operationKey must be given, as 1 to 128 characters.",
        "Choose a new text for a new action, and keep it for retries.",
    ))
}

fn check_in_subtree(node: &Node, top: &Node) -> Result<()> {
    if node.is_within(top) {
        return Ok(());
    }
    let message = format!("\"{}\" is outside the subtree of \"{}\".", node.get_name(), top.get_name());
    Err(Code::Forbidden.with_message(message, "A node can act as, and read about, only itself and its descendants."))
}
