//! The layers, over scripted transports.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use alloy::rpc::json_rpc::{RequestPacket, Response, ResponsePayload};
use serde_json::json;
use serde_json::value::to_raw_value;

use super::*;

/// A node of `chain_id` that answers other calls with their parameters, unless `get_error` fails its nth packet.
fn build_node(chain_id: u64, get_error: fn(usize) -> Option<NodeError>) -> ((Url, NodeTransport), Arc<AtomicUsize>) {
    let packet_count = Arc::new(AtomicUsize::new(0));
    let counter = packet_count.clone();
    let respond = move |packet: RequestPacket| {
        assert!(packet.len() <= 10);
        let responses = packet.requests().iter().rev().map(|request| {
            let result = match request.method() {
                "eth_chainId" => to_raw_value(&format!("{chain_id:#x}")).unwrap(),
                _ => request.params().unwrap().to_owned(),
            };
            Response { id: request.id().clone(), payload: ResponsePayload::Success(result) }
        });
        std::future::ready(get_error(counter.fetch_add(1, SeqCst)).map_or(Ok(responses.collect()), Err))
    };
    (("https://node.test/secret-key".parse().unwrap(), NodeTransport::new(service_fn(respond))), packet_count)
}

async fn echo_number(rpc: &Rpc) -> Result<[u8; 1], RpcError> {
    rpc.call_method("echo", json!([7])).await
}

#[tokio::test]
async fn a_large_batch_is_split_and_answered_in_order() {
    let rpc = Rpc::from_transports([build_node(1, |_| None).0]).with_chain_id(1);
    let requests: Vec<Request> = (0..40).map(|index| ("echo", json!([index]))).collect();
    let responses = rpc.send_requests(&requests).await.unwrap().into_iter();
    assert!(responses.map(|response| response.parse_result::<[u8; 1]>().unwrap()[0]).eq(0..40));
}

#[tokio::test]
async fn a_failed_node_is_left_for_the_next() {
    let (dead, packet_count) = build_node(1, |_| Some(NodeError::Failed("is down".into())));
    let rpc = Rpc::from_transports([dead, build_node(1, |_| None).0]);
    assert_eq!((echo_number(&rpc).await.unwrap(), echo_number(&rpc).await.unwrap()), ([7], [7]));
    assert_eq!((packet_count.load(SeqCst), rpc.get_node_label()), (1, "rpcUrl 2 (https://node.test)"));
}

#[tokio::test]
async fn the_response_of_another_chain_is_never_used() {
    let rpc = Rpc::from_transports([build_node(5, |_| None).0]).with_chain_id(1);
    assert_eq!(echo_number(&rpc).await.unwrap_err().to_string(), "rpcUrl 1 (https://node.test) serves chain 5, not 1");
    assert_eq!(rpc.get_chain_id().await.unwrap().0, 5);
}

#[tokio::test(start_paused = true)]
async fn only_a_short_rate_limit_is_retried() {
    fn limit_rate(seconds: u64) -> NodeError {
        NodeError::RateLimited("limits our rate".into(), Duration::from_secs(seconds))
    }
    let check = async |get_error, is_answered: bool, expected_count: usize| {
        let (node, packet_count) = build_node(1, get_error);
        assert_eq!(echo_number(&Rpc::from_transports([node])).await.is_ok(), is_answered);
        assert_eq!(packet_count.load(SeqCst), expected_count);
    };
    check(|index| (index < 2).then(|| limit_rate(1)), true, 3).await;
    check(|_| Some(limit_rate(0)), false, 5).await;
    check(|_| Some(limit_rate(60)), false, 1).await;
    check(|_| Some(NodeError::TooLarge("timed out".into())), false, 1).await;
}

#[test]
fn errors_lose_the_secrets_of_the_url() {
    let url = "https://user:pass1234@node.test/v3/key-in-path?apikey=key-in-query".parse().unwrap();
    assert_eq!(http::redact_secrets(&url, "bad key-in-path, key-in-query, pass1234"), "bad …, …, …");
}

#[test]
fn a_response_may_have_null_fields_and_no_error_code() {
    for (json, expected) in [
        (r#"{"id":1,"result":"0x1","error":null}"#, Ok(r#""0x1""#)),
        (r#"{"id":1,"result":null}"#, Ok("null")),
        (r#"{"id":1,"result":null,"error":{"code":4444,"message":"pruned"}}"#, Err(4444)),
        (r#"{"id":1,"error":{"message":"nonce too low"}}"#, Err(0)),
    ] {
        let response = Response::from(serde_json::from_str::<http::Envelope>(json).unwrap());
        let outcome = response.payload.as_success().map(|result| result.get());
        assert_eq!(outcome.ok_or_else(|| response.payload.as_error().unwrap().code), expected, "{json}");
    }
}

#[test]
fn errors_are_classified() {
    for (code, message, is_range, is_revert) in [
        (-32614, "eth_getLogs is limited to a 200 range", true, false),
        (-32005, "query returned more than 10000 results", true, false),
        (-32701, "exceed maximum block range: 50000", true, false),
        (-32602, "block range extends beyond current head block", false, false),
        (4444, "pruned history unavailable", false, false),
        (-32603, "internal error", false, false),
        (-32000, "header not found", false, false),
        (-32000, "execution reverted", false, true),
        (3, "", false, true),
    ] {
        let error = RpcError::Node { code, message: message.into(), revert_data: None };
        assert_eq!((error.is_range_too_wide(), error.is_revert()), (is_range, is_revert), "{message}");
    }
}
