//! Relays between Codex's WebSocket and the line-delimited stdio of the exec-server in a container.

use std::sync::Arc;

use alloy::primitives::{B256, keccak256};
use anyhow::Result;
use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use bollard::container::{AttachContainerResults, LogOutput};
use companion_mcp::proof::generate_random_hex;
use futures_util::{SinkExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

/// The model controls the container's output, so the line length is bounded.
const MAX_LINE_BYTES: usize = 16 << 20;

const MAX_STDERR_BYTES: usize = 600;
/// A container's final stderr output arrives shortly after Codex has lost the connection.
const STDERR_GRACE_PERIOD: std::time::Duration = std::time::Duration::from_millis(200);

/// The start of what a container wrote to its standard error.
type Stderr = Arc<parking_lot::Mutex<Vec<u8>>>;

/// A listener that accepts one connection, authenticated with `secret`.
pub(super) struct Relay {
    pub(super) url: String,
    pub(super) secret: String,
    /// Ends when the container exits.
    pub(super) task: AbortOnDropHandle<()>,
    stderr: Stderr,
}

impl Relay {
    pub(super) async fn start_relay(attachment: AttachContainerResults) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, 0)).await?;
        let (url, secret) = (format!("ws://{}", listener.local_addr()?), generate_random_hex());
        let ((sockets, mut accepted), expected) =
            (mpsc::channel(1), Arc::new(hash_secret(format!("Bearer {secret}").as_bytes())));
        let accept = async move |headers: HeaderMap, upgrade: WebSocketUpgrade| {
            if headers.get(AUTHORIZATION).is_none_or(|given| hash_secret(given.as_bytes()) != *expected) {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            upgrade.on_upgrade(async move |socket| drop(sockets.send(socket).await))
        };
        let stderr = Stderr::default();
        let captured = stderr.clone();
        let task = tokio::spawn(async move {
            let socket = tokio::select! {
                _ = axum::serve(listener, Router::new().fallback(accept)).into_future() => None,
                socket = accepted.recv() => socket,
            };
            if let Some(socket) = socket {
                relay_messages(socket, attachment, captured).await;
            }
        });
        Ok(Self { url, secret, task: AbortOnDropHandle::new(task), stderr })
    }

    /// The start of the container's standard error, quoted, if it wrote any.
    pub(super) async fn read_stderr(&self) -> Option<String> {
        tokio::time::sleep(STDERR_GRACE_PERIOD).await;
        let text = String::from_utf8_lossy(&self.stderr.lock()).trim().to_owned();
        (!text.is_empty()).then(|| companion_core::text::quote_truncated_text(&text, MAX_STDERR_BYTES))
    }
}

/// Copies in both directions until either side closes. One WebSocket text message is one line.
async fn relay_messages(
    socket: WebSocket,
    AttachContainerResults { output, mut input }: AttachContainerResults,
    stderr: Stderr,
) {
    let (mut to_codex, mut from_codex) = socket.split();
    let split_stderr = |chunk: LogOutput| match chunk {
        LogOutput::StdErr { message } => {
            let mut captured = stderr.lock();
            let remaining_bytes = MAX_STDERR_BYTES.saturating_sub(captured.len());
            captured.extend(message.iter().take(remaining_bytes));
            Default::default()
        }
        other => other.into_bytes(),
    };
    let output = StreamReader::new(output.map(|chunk| chunk.map(split_stderr).map_err(std::io::Error::other)));
    let mut lines = FramedRead::new(output, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let inbound = async {
        while let Some(Ok(message)) = from_codex.next().await {
            if let Message::Text(text) = message {
                // A container that closed its input is exiting, so wait for its final stderr output.
                if input.write_all(&[text.as_bytes(), b"\n"].concat()).await.is_err() || input.flush().await.is_err() {
                    tokio::time::sleep(STDERR_GRACE_PERIOD).await;
                    break;
                }
            }
        }
    };
    let outbound = async {
        while let Some(Ok(line)) = lines.next().await {
            to_codex.send(Message::text(line)).await.ok()?;
        }
        Some(())
    };
    tokio::select! {
        _ = inbound => {}
        _ = outbound => {}
    }
}

fn hash_secret(secret: &[u8]) -> B256 {
    keccak256(secret)
}
