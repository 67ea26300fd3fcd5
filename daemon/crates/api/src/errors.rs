//! How an `ApiError` is sent to a caller.

use companion_core::error::{ApiError, Code};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The body of a refused call.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ErrorResult {
    /// Why it was refused.
    pub error: ApiError,
}

/// The status of an HTTP reply that carries `code`.
pub fn get_http_status(code: Code) -> u16 {
    use Code::*;
    match code {
        InvalidArgument => 400,
        Unauthorized => 401,
        Forbidden | WritesDisabled => 403,
        UnknownTool | NotFound => 404,
        OperationConflict | KeyAlreadyUsed | GuardrailsChanged | AlreadyDecided | NoRoot => 409,
        MandateLimit
        | Guardrail
        | InsufficientVaultBalance
        | InsufficientGas
        | NodeInactive
        | NoUsableOffer
        | MarketLimit
        | ApprovalRejected
        | ApprovalExpired
        | NotSettled
        | WorkerUnavailable
        | WorkerLimit => 422,
        RateLimited => 429,
        SellerUnavailable | NotDelivered => 502,
        DaemonUnavailable | ChainUnavailable | JournalUnavailable => 503,
        ContentNotStored => 507,
    }
}

/// The result of a call that another call made, or its refusal.
#[allow(missing_docs)]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Outcome<T> {
    Result(Box<T>),
    Refusal(ErrorResult),
}

impl<T> From<Result<T, ApiError>> for Outcome<T> {
    fn from(result: Result<T, ApiError>) -> Self {
        result.map_or_else(|error| Self::Refusal(ErrorResult { error }), |value| Self::Result(Box::new(value)))
    }
}
