//! JSON-RPC over a list of nodes: alloy's provider on a stack of tower layers. From the top, they retry after a rate
//! limit, fail over to the next node, verify a node's chain id, and send HTTP.

mod error;
mod http;
mod layers;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use alloy::providers::{Provider, RootProvider};
use alloy::rpc::client::{BatchRequest, RpcClient};
use alloy::transports::{TransportErrorKind, TransportFut};
use companion_platform::web;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tower::{ServiceBuilder, ServiceExt, service_fn};
use url::Url;

pub use self::error::RpcError;
use self::layers::{Failover, RateLimitRetry};
pub use self::layers::{NodeError, NodeTransport};

/// Base's nodes take 10 calls in a batch, and one may be needed for the chain id.
const MAX_BATCH: usize = 9;
/// How many batches of one read are in flight at once. More would run into a public node's rate limit.
const MAX_CONCURRENT_BATCHES: usize = 8;

/// A client for one chain.
pub struct Rpc {
    /// For single calls. Batches go through `send_batch`, which observes the nodes' size limit.
    pub provider: RootProvider,
    failover: Arc<Failover>,
}

/// One entry of `rpcUrl`.
#[derive(Clone)]
struct Node {
    /// It often holds an API key, so no error has it.
    url: Url,
    /// Its one-based index in the list and its origin, for messages.
    label: String,
    transport: NodeTransport,
}

/// A method with its parameters.
pub type Request = (&'static str, Value);

/// The result or error of one call of a batch.
#[derive(Debug)]
pub struct RpcResponse(Result<Box<RawValue>, RpcError>);

impl Rpc {
    /// A client for the HTTP nodes at `urls`, which may serve any chain.
    pub fn new(urls: Vec<Url>) -> Self {
        let client = http::build_client(&urls);
        Self::from_transports(urls.into_iter().map(|url| (url.clone(), http::build_transport(client.clone(), url))))
    }

    /// A client that reaches the node of each URL through its transport.
    pub fn from_transports(transports: impl IntoIterator<Item = (Url, NodeTransport)>) -> Self {
        let nodes = transports.into_iter().enumerate().map(|(index, (url, transport))| Node {
            label: format!("rpcUrl {} ({})", index + 1, url.origin().ascii_serialization()),
            url,
            transport,
        });
        Self::from_nodes(nodes.collect())
    }

    /// Makes each node prove that it serves `chain_id` before any of its responses is used.
    pub fn with_chain_id(self, chain_id: u64) -> Self {
        let add_check =
            |node: &Node| Node { transport: layers::verify_chain_id(node.transport.clone(), chain_id), ..node.clone() };
        Self::from_nodes(self.failover.nodes.iter().map(add_check).collect())
    }

    /// One client for each node, the one in use first.
    pub fn split_by_node(&self) -> Vec<Self> {
        self.failover.iter_nodes().map(|(_, node)| Self::from_nodes(vec![node.clone()])).collect()
    }

    /// The first URL, for a local chain's ready file.
    pub fn get_first_url(&self) -> &Url {
        &self.failover.nodes[0].url
    }

    /// Whether every node is on this machine.
    pub fn is_local(&self) -> bool {
        self.failover.nodes.iter().all(|node| web::is_loopback(&node.url))
    }

    /// Names the node in use, without its secrets.
    pub fn get_node_label(&self) -> &str {
        &self.failover.iter_nodes().next().expect("there is at least one node").1.label
    }

    /// Switches to the next node, when the current one responds but is unusable, for example because it lags.
    pub fn rotate_node(&self) {
        self.failover.rotate_node();
    }

    /// The unverified chain id of the first node that responds, with that node's label.
    pub async fn get_chain_id(&self) -> Result<(u64, &str), RpcError> {
        Ok((self.provider.get_chain_id().await?, self.get_node_label()))
    }

    /// Makes one call that the provider has no method for.
    pub async fn call_method<T: DeserializeOwned>(&self, method: &'static str, params: Value) -> Result<T, RpcError> {
        let [response] = self.send_batch([(method, params)]).await?;
        response.parse_result()
    }

    /// Makes a fixed number of calls in one round trip.
    pub async fn send_batch<const N: usize>(&self, requests: [Request; N]) -> Result<[RpcResponse; N], RpcError> {
        Ok(self.send_requests(&requests).await?.try_into().expect("there is one response for each request"))
    }

    /// Sends `requests` in concurrent batches of at most `MAX_BATCH`, and returns the responses in order.
    pub async fn send_requests(&self, requests: &[Request]) -> Result<Vec<RpcResponse>, RpcError> {
        let batches: Vec<_> = requests.chunks(MAX_BATCH).map(|chunk| self.send_chunk(chunk)).collect();
        stream::iter(batches).buffered(MAX_CONCURRENT_BATCHES).try_concat().await
    }

    async fn send_chunk(&self, requests: &[Request]) -> Result<Vec<RpcResponse>, RpcError> {
        let mut batch = BatchRequest::new(self.provider.client());
        let waiters = requests.iter().map(|(method, params)| batch.add_call(*method, params));
        let waiters = waiters.collect::<Result<Vec<_>, _>>()?;
        batch.send().await?;
        Ok(stream::iter(waiters).then(async |waiter| RpcResponse(waiter.await.map_err(Into::into))).collect().await)
    }

    fn from_nodes(nodes: Vec<Node>) -> Self {
        let failover = Arc::new(Failover::new(nodes));
        let shared = failover.clone();
        let stack = ServiceBuilder::new()
            .retry(RateLimitRetry::default())
            .service_fn(move |packet| shared.clone().send_packet(packet));
        let transport = service_fn(move |packet| -> TransportFut<'static> {
            let response = stack.clone().oneshot(packet);
            Box::pin(async { response.await.map_err(|errors| TransportErrorKind::custom(RpcError::from(errors))) })
        });
        Self { provider: RootProvider::new(RpcClient::new(transport, false)), failover }
    }
}

impl RpcResponse {
    /// Deserializes the result as `T`.
    pub fn parse_result<T: DeserializeOwned>(self) -> Result<T, RpcError> {
        serde_json::from_str(self.0?.get()).map_err(|_| RpcError::from_malformed_response())
    }
}
