//! The replies of the owner's routes.

use alloy::dyn_abi::TypedData;
use companion_contracts::transaction::TransactionRequest;
use companion_core::approval::OwnerMessage;
use companion_core::operation::Status;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

/// Pending approvals, oldest first, and then decided ones.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalList {
    /// The approvals.
    pub approvals: Vec<ApprovalSummary>,
}

/// What the owner needs to decide. Only `operationKey` and `url` come from the agent.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalSummary {
    /// Names it in links and commands.
    pub approval_id: String,
    /// `pending`, `approved`, `rejected`, `expired` or `cancelled`.
    pub state: String,
    /// What is asked, in one sentence.
    pub summary: String,
    /// The rule that asks for it.
    pub rule: String,
    /// The node that would act.
    pub node: String,
    /// The tool.
    pub kind: String,
    /// The caller's key.
    pub operation_key: String,
    /// The operation's status.
    pub status: Status,
    /// The most that it allows, in raw units.
    pub amount: String,
    /// With its symbol.
    pub amount_display: String,
    /// Who would be paid.
    pub recipient: Option<String>,
    /// The URL that would be fetched.
    pub url: Option<String>,
    /// Its HTTP method.
    pub method: Option<String>,
    /// When it was asked.
    pub requested_at: String,
    /// When it expires undecided.
    pub expires_at: String,
    /// Where the owner decides.
    pub approval_url: String,
    /// The message of each decision.
    #[schemars(with = "Decisions<Value>")]
    pub to_sign: Decisions<OwnerMessage>,
}

/// An approval with all that a wallet needs to decide it.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignableApproval {
    /// The approval.
    #[serde(flatten)]
    pub approval: ApprovalSummary,
    /// Who must sign.
    pub owner: String,
    /// The EIP-712 data of each decision.
    #[schemars(with = "Decisions<Value>")]
    pub typed_data: Decisions<TypedData>,
    /// The chain that the wallet must be on.
    pub wallet: WalletNetwork,
}

/// One value for each decision.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decisions<T> {
    /// For an approval.
    pub approve: T,
    /// For a rejection.
    pub reject: T,
}

/// The chain that a wallet must be on.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WalletNetwork {
    /// EIP-155.
    pub chain_id: u64,
    /// Its name.
    pub network: String,
    /// The manifest's public URL, never the config's.
    pub rpc_url: String,
    /// The block explorer.
    #[serialize_always]
    pub explorer: Option<String>,
    /// Set under `--dev`, where a page needs no wallet.
    #[serialize_always]
    pub dev: Option<DevAccount>,
}

/// The owner's unlocked account on a local chain.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DevAccount {
    /// The local node.
    pub rpc_url: String,
    /// The owner's address.
    pub account: String,
}

/// An owner's action on its way through their wallet.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OwnerRequest {
    /// Names it in its link.
    pub id: String,
    /// The page on which the owner signs.
    pub url: String,
    /// A few words.
    pub title: String,
    /// What will be signed, in sentences.
    pub words: Vec<String>,
    /// The account that must sign, once that is fixed.
    #[serialize_always]
    pub owner: Option<String>,
    /// How many tasks are left.
    pub remaining: usize,
    /// The hashes of the transactions that were mined for it.
    pub transactions: Vec<String>,
    /// What it could not do.
    #[serialize_always]
    pub warning: Option<String>,
    /// `open`, `done` or `replaced`.
    pub state: String,
    /// The link of the later setup, while there is no tree.
    #[serialize_always]
    pub replaced_by: Option<String>,
    /// Why the last transaction did not complete its step.
    #[serialize_always]
    pub last_attempt: Option<FailedAttempt>,
    /// What the wallet must do next.
    #[serialize_always]
    pub step: Option<Step>,
    /// The chain that the wallet must be on.
    pub wallet: WalletNetwork,
    /// Whether this is an earlier request for the same action, whose transaction is pending.
    pub resumed: Option<bool>,
}

/// The guardrails, as signed and as in force.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GuardrailStatus {
    /// The JSON text that the owner signed.
    pub rules: String,
    /// The rule sets by node, with defaults.
    pub in_force: Value,
    /// Zero if there are none, or if they are damaged.
    pub version: u64,
    /// Why the stored rules are not in force.
    #[serialize_always]
    pub problem: Option<String>,
}

/// What the wallet must do next.
#[allow(missing_docs)]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Step {
    /// Send this, and answer with its hash.
    Transaction { words: String, transaction: TransactionRequest },
    /// Sign this, and answer with the signature.
    Signature {
        words: String,
        #[schemars(with = "Value")]
        typed_data: Box<TypedData>,
    },
    /// Ask again shortly.
    Waiting { words: String },
    /// Nothing is left.
    Done,
}

/// Why a transaction had no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum FailedAttempt {
    /// Another transaction took its nonce.
    Cancelled,
    /// It was mined and failed.
    Reverted,
    /// No node knows it.
    Dropped,
}
