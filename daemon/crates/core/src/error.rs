//! The one error type that callers see.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An error returned to a caller, with its cause and a remedy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{code}: {message}\nhint: {hint}")]
pub struct ApiError {
    /// The stable, machine-readable error code.
    pub code: Code,
    /// Names the cause: for a limit, its value and the node that set it.
    pub message: String,
    /// What the caller can do to resolve the error.
    pub hint: String,
}

/// A result whose error is for the caller.
pub type Result<T, E = ApiError> = std::result::Result<T, E>;

macro_rules! codes {
    ($($(#[doc = $doc:literal])+ $name:ident,)+) => {
        /// The kind of an `ApiError`. Codes never change their meaning.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
        pub enum Code {
            $($(#[doc = $doc])+ $name,)+
        }

        impl Code {
            /// Every code with its meaning, for the reference.
            pub const ALL: &[(Code, &str)] = &[$((Code::$name, concat!($($doc),+)),)+];
        }
    };
}

codes! {
    /// An argument is missing, unknown or malformed.
    InvalidArgument,
    /// The bearer token is missing, wrong or revoked.
    Unauthorized,
    /// The node is outside the caller's subtree, the signature is not the owner's, or the origin is foreign.
    Forbidden,
    /// There is no tool of that name.
    UnknownTool,
    /// There is no such node, operation, approval, service or worker.
    NotFound,
    /// The key was used before with other arguments.
    OperationConflict,
    /// The chain shows the key as used, and neither the journal nor a log says for what.
    KeyAlreadyUsed,
    /// The guardrails were replaced after the version that this change is based on.
    GuardrailsChanged,
    /// The approval was already decided, or has expired.
    AlreadyDecided,
    /// The daemon has no tree yet.
    NoRoot,
    /// The daemon is read-only.
    WritesDisabled,
    /// A mandate forbids it: a capability, an asset, a payee, `maxPerAction` or `perDay`.
    MandateLimit,
    /// One of the owner's guardrails, or the guard on private addresses, forbids it.
    Guardrail,
    /// The vault's balance, less what open operations hold, is too small.
    InsufficientVaultBalance,
    /// The operator has too little ether, or the subtree's gas allowance is used up.
    InsufficientGas,
    /// The node or an ancestor is paused, revoked or expired, or the tree has a new operator or was exited.
    NodeInactive,
    /// The seller made no offer that can be paid within `maxAmount`.
    NoUsableOffer,
    /// The seller could not be reached, answered the unpaid request with an error, or broke a limit.
    SellerUnavailable,
    /// The seller did not accept the payment or did not send the content.
    NotDelivered,
    /// The seller's content is above Companion's size limit, or the disk has no room for it. Its start is kept.
    ContentNotStored,
    /// The pool is missing, outside its price band, or cannot give the minimum asked for.
    MarketLimit,
    /// The owner rejected the request.
    ApprovalRejected,
    /// The owner did not decide in time.
    ApprovalExpired,
    /// The chain refused the signed action, or it was not mined before its deadline.
    NotSettled,
    /// Workers are not set up, or their model or container cannot be started.
    WorkerUnavailable,
    /// One of `workerLimits` is reached.
    WorkerLimit,
    /// Too many operations, approvals or calls are open at once.
    RateLimited,
    /// The launcher or command cannot reach the daemon.
    DaemonUnavailable,
    /// There is no recent view of the chain, so nothing may be spent.
    ChainUnavailable,
    /// The journal is damaged or its disk is full, so nothing is signed.
    JournalUnavailable,
}

impl Code {
    /// Builds an `ApiError` with this code.
    pub fn with_message(self, message: impl Into<String>, hint: impl Into<String>) -> ApiError {
        ApiError { code: self, message: message.into(), hint: hint.into() }
    }
}

impl std::fmt::Display for Code {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// Builds an `INVALID_ARGUMENT` error.
pub fn build_argument_error(message: impl Into<String>, hint: impl Into<String>) -> ApiError {
    Code::InvalidArgument.with_message(message, hint)
}

impl ApiError {
    /// Prefixes the message with the name of the `argument` that caused the error.
    pub fn with_argument_name(mut self, argument: &str) -> Self {
        self.message = format!("{argument}: {}", self.message);
        self
    }
}

/// Builds the `CHAIN_UNAVAILABLE` error for `cause`.
pub fn build_chain_unavailable_error(cause: &str) -> ApiError {
    Code::ChainUnavailable.with_message(
        format!("The chain cannot be read: {cause}."),
        "Try again with the same operationKey; the daemon recovers by itself. `companion doctor` checks rpcUrl.",
    )
}
