//! The errors of RPC calls, classified by their code. The text decides only where nodes share a general code.

use alloy::primitives::Bytes;
use alloy::rpc::json_rpc::ErrorPayload;
use alloy::transports::{TransportError, TransportErrorKind};
use companion_core::error::{ApiError, build_chain_unavailable_error};
use companion_core::text::quote_text;

use super::layers::{NodeError, NodeErrors};

/// EIP-4444: `pruned history unavailable`.
const PRUNED_HISTORY_CODE: i64 = 4444;
/// `execution reverted`.
const REVERT_CODE: i64 = 3;
/// Base's code for a log range that is too wide, and EIP-1474's `limit exceeded`.
const RANGE_CODES: [i64; 2] = [-32614, -32005];

/// Why a call has no result.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RpcError {
    /// No node gave a usable reply.
    #[error("{0}")]
    Unavailable(String),
    /// The request or its reply was too large for the node, or took it too long.
    #[error("{0}")]
    TooLarge(String),
    /// The node answered with an error.
    #[error("the node says {}", quote_text(message))]
    Node {
        /// Its JSON-RPC error code.
        code: i64,
        /// Its text, with secrets taken out.
        message: String,
        /// What a reverted call returned.
        revert_data: Option<Bytes>,
    },
}

impl RpcError {
    /// The error for a response that cannot be parsed or is inconsistent.
    pub fn from_malformed_response() -> Self {
        Self::Unavailable("the node's answer is malformed".into())
    }

    /// Whether the node has dropped the blocks that were asked for.
    pub fn is_pruned(&self) -> bool {
        matches!(self, Self::Node { code: PRUNED_HISTORY_CODE, .. })
    }

    /// Whether a log query may succeed over fewer blocks.
    pub fn is_range_too_wide(&self) -> bool {
        match self {
            Self::TooLarge(_) => true,
            Self::Node { code, message, .. } => is_range_error(*code, message),
            Self::Unavailable(_) => false,
        }
    }

    /// Whether the node ran a call and the contract refused it. A revert without data has no code of its own.
    pub fn is_revert(&self) -> bool {
        matches!(self, Self::Node { code, message, revert_data }
            if *code == REVERT_CODE || revert_data.is_some() || message.to_lowercase().contains("revert"))
    }
}

/// Most nodes report their limit on log queries under a general code, so the text decides for those.
pub(super) fn is_range_error(code: i64, message: &str) -> bool {
    let message = message.to_lowercase();
    let phrases = ["range", "too many", "too large", "more than", "exceed", "limited to", "response size"];
    // A node that lags refuses a range that ends beyond its head, however narrow.
    RANGE_CODES.contains(&code) || phrases.iter().any(|phrase| message.contains(phrase)) && !message.contains("head")
}

/// Providers share -32005 between rate limits and oversized log queries, so the text decides.
pub(super) fn is_rate_limit(error: &ErrorPayload) -> bool {
    let message = error.message.to_lowercase();
    error.code == 429
        || ["rate limit", "too many requests", "request rate", "quota"].iter().any(|it| message.contains(it))
}

impl From<NodeErrors> for RpcError {
    fn from(errors: NodeErrors) -> Self {
        let describe = |(label, error): &(String, NodeError)| {
            let (NodeError::RateLimited(text, _) | NodeError::TooLarge(text) | NodeError::Failed(text)) = error;
            format!("{label} {text}")
        };
        let description = errors.iter().map(describe).collect::<Vec<_>>().join("; ");
        let is_too_large = errors.iter().any(|(_, error)| matches!(error, NodeError::TooLarge(_)));
        if is_too_large { Self::TooLarge(description) } else { Self::Unavailable(description) }
    }
}

impl From<TransportError> for RpcError {
    fn from(error: TransportError) -> Self {
        match error {
            TransportError::ErrorResp(ErrorPayload { code, message, data }) => {
                let revert_data = data.and_then(|data| serde_json::from_str::<String>(data.get()).ok()?.parse().ok());
                Self::Node { code, message: message.into(), revert_data }
            }
            TransportError::Transport(TransportErrorKind::Custom(error)) => {
                error.downcast().map_or_else(|_| Self::from_malformed_response(), |error| *error)
            }
            _ => Self::from_malformed_response(),
        }
    }
}

impl From<RpcError> for ApiError {
    fn from(error: RpcError) -> Self {
        build_chain_unavailable_error(&error.to_string())
    }
}
