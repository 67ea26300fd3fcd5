//! The layers between the provider and the nodes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use alloy::primitives::U64;
use alloy::rpc::json_rpc::{Id, Request, RequestPacket, ResponsePacket, ResponsePayload};
use tokio::time::{Sleep, sleep};
use tower::retry::Policy;
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};

use super::Node;

/// The delays before each retry of a batch that was rate-limited, unless `Retry-After` asks for more.
const RETRY_DELAYS_MS: [u64; 4] = [50, 200, 600, 1500];
/// A longer `Retry-After` fails the call, whose caller then retries on its own schedule.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3);
const CHAIN_ID_METHOD: &str = "eth_chainId";

/// Sends a packet to one node, and returns a response to each of its calls.
pub type NodeTransport = BoxCloneSyncService<RequestPacket, ResponsePacket, NodeError>;

/// Why one node gave no responses to a packet. The text follows the node's label in a message.
#[derive(Debug)]
pub enum NodeError {
    /// With the delay that `Retry-After` asks for, or zero.
    RateLimited(String, Duration),
    /// The request or its reply was too large, or took too long.
    TooLarge(String),
    /// Any other failure.
    Failed(String),
}

/// The label and the error of each node that was tried.
pub(super) type NodeErrors = Vec<(String, NodeError)>;

/// Tries each node in turn, starting with the one that responded last.
pub(super) struct Failover {
    pub(super) nodes: Vec<Node>,
    current_index: AtomicUsize,
}

/// Retries a packet that failed on every node, if one of them only limited our rate.
#[derive(Clone, Default)]
pub(super) struct RateLimitRetry {
    retry_count: usize,
}

impl Failover {
    pub(super) fn new(nodes: Vec<Node>) -> Self {
        Self { nodes, current_index: AtomicUsize::new(0) }
    }

    /// Every node with its index, the current one first.
    pub(super) fn iter_nodes(&self) -> impl Iterator<Item = (usize, &Node)> {
        self.nodes.iter().enumerate().cycle().skip(self.current_index.load(Relaxed)).take(self.nodes.len())
    }

    pub(super) fn rotate_node(&self) {
        self.current_index.store((self.current_index.load(Relaxed) + 1) % self.nodes.len(), Relaxed);
    }

    pub(super) async fn send_packet(self: Arc<Self>, packet: RequestPacket) -> Result<ResponsePacket, NodeErrors> {
        let nodes: Vec<_> = self.iter_nodes().collect();
        let mut errors = Vec::new();
        for (index, node) in &nodes {
            match node.transport.clone().oneshot(packet.clone()).await {
                Ok(responses) => {
                    // Only a fail-over changes the index, so that a slow response cannot undo a rotation.
                    let _ = self.current_index.compare_exchange(nodes[0].0, *index, Relaxed, Relaxed);
                    return Ok(responses);
                }
                Err(error) => errors.push((node.label.clone(), error)),
            }
        }
        Err(errors)
    }
}

impl Policy<RequestPacket, ResponsePacket, NodeErrors> for RateLimitRetry {
    type Future = Sleep;

    fn retry(&mut self, _: &mut RequestPacket, result: &mut Result<ResponsePacket, NodeErrors>) -> Option<Sleep> {
        let requested_delays = result.as_ref().err()?.iter().filter_map(|(_, error)| match error {
            NodeError::RateLimited(_, delay) if *delay <= MAX_RETRY_AFTER => Some(*delay),
            _ => None,
        });
        let delay = requested_delays.min()?.max(Duration::from_millis(*RETRY_DELAYS_MS.get(self.retry_count)?));
        self.retry_count += 1;
        Some(sleep(delay))
    }

    fn clone_request(&mut self, packet: &RequestPacket) -> Option<RequestPacket> {
        Some(packet.clone())
    }
}

/// Adds `eth_chainId` to each packet until `transport` has answered it with `chain_id`, and again after any failure,
/// since another chain may answer at the same URL next. The check costs no round trip.
pub(super) fn verify_chain_id(transport: NodeTransport, chain_id: u64) -> NodeTransport {
    let is_verified = Arc::new(AtomicBool::new(false));
    NodeTransport::new(service_fn(move |packet: RequestPacket| {
        let (transport, is_verified) = (transport.clone(), is_verified.clone());
        async move {
            if is_verified.load(Relaxed) || packet.method_names().eq([CHAIN_ID_METHOD]) {
                return transport.oneshot(packet).await.inspect_err(|_| is_verified.store(false, Relaxed));
            }
            send_with_chain_id(transport, packet, chain_id).await.inspect(|_| is_verified.store(true, Relaxed))
        }
    }))
}

async fn send_with_chain_id(
    transport: NodeTransport,
    mut packet: RequestPacket,
    expected: u64,
) -> Result<ResponsePacket, NodeError> {
    let id = Id::Number(packet.requests().iter().filter_map(|request| request.id().as_number()).max().unwrap_or(0) + 1);
    packet.push(Request::new(CHAIN_ID_METHOD, id.clone(), [(); 0]).serialize().expect("it has no parameters"));
    let mut responses = transport.oneshot(packet).await?.responses().to_vec();
    let served = match responses.extract_if(.., |response| response.id == id).next().map(|response| response.payload) {
        Some(ResponsePayload::Success(result)) => serde_json::from_str::<U64>(result.get()).ok(),
        _ => None,
    };
    match served.ok_or_else(|| NodeError::Failed("does not give its chain id".into()))?.to::<u64>() {
        served if served == expected => Ok(responses.into()),
        served => Err(NodeError::Failed(format!("serves chain {served}, not {expected}"))),
    }
}
