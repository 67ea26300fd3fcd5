//! MCP on standard input and output. Unlike rmcp's own transport, it answers a request that is nested too deeply to
//! parse, and it writes each reply on the calling thread.

use std::io::{self, Write};

use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde::Deserialize;
use tokio::sync::mpsc::{Receiver, channel};

pub(crate) struct Stdio(Receiver<ClientJsonRpcMessage>);

/// Only the `id` of a request. serde skips the other fields without recursion, so any nesting depth parses.
#[derive(Deserialize)]
struct Envelope {
    id: RequestId,
}

impl Stdio {
    pub(crate) fn spawn() -> Self {
        let (sender, receiver) = channel(256);
        std::thread::spawn(move || {
            let lines = io::BufRead::split(io::stdin().lock(), b'\n').map_while(Result::ok);
            lines.filter_map(|line| parse_message(&line)).try_for_each(|message| sender.blocking_send(message).ok())
        });
        Self(receiver)
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(write_message(&message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.0.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn parse_message(line: &[u8]) -> Option<ClientJsonRpcMessage> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let error = match serde_json::from_slice(line) {
        Ok(message) => return Some(message),
        Err(error) => ErrorData::invalid_request(format!("The request cannot be read: {error}"), None),
    };
    let Envelope { id } = serde_json::from_slice(line).ok()?;
    write_message(&ServerJsonRpcMessage::error(error, Some(id))).ok().and(None)
}

fn write_message(message: &ServerJsonRpcMessage) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    io::stdout().lock().write_all(&line)
}
