//! The client side of the daemon's HTTP interface.

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::home::{LISTENER_KEY_FILE, READY_FILE, TOKEN_FILE, read_private_file};
use crate::proof;

/// The largest request: above any real task text or request body. JSON is also limited to 128 levels.
pub const MAX_BODY_BYTES: usize = 4 << 20;
const PROOF_TIMEOUT: Duration = Duration::from_secs(3);
/// Above the maximum `waitSeconds`, so that only an unresponsive daemon reaches it.
const REPLY_TIMEOUT: Duration = Duration::from_secs(290);

/// The client of one home's daemon. It reads the port and the token on demand, so it survives daemon restarts.
#[derive(Debug)]
pub struct DaemonClient {
    home: PathBuf,
    token_file: PathBuf,
    idle_connections: Mutex<Vec<Connection>>,
}

/// A tool's result, or an error result, as JSON text.
#[derive(Debug)]
pub struct Reply {
    /// The JSON text.
    pub json: String,
    /// Whether it is `{"error": …}`.
    pub is_error: bool,
}

/// Why a request got no response.
#[derive(Debug)]
enum TransportError {
    /// The request was not sent, for this reason.
    NotSent(String),
    /// The request was sent, so the daemon may have executed it.
    NoResponse,
}

/// A connection whose listener has returned a valid proof.
#[derive(Debug)]
struct Connection {
    sender: SendRequest<Full<Bytes>>,
    port: u16,
}

impl DaemonClient {
    /// Acts as the root, or as the node whose credential is in `token_file`.
    pub fn new(home: &Path, token_file: Option<PathBuf>) -> Self {
        let token_file = token_file.unwrap_or_else(|| home.join(TOKEN_FILE));
        Self { home: home.to_owned(), token_file, idle_connections: Mutex::default() }
    }

    /// Calls a tool with JSON arguments.
    pub async fn call_tool(&self, name: &str, arguments: String) -> Reply {
        // The name becomes part of a path.
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Reply::build_error("UNKNOWN_TOOL", &format!("There is no tool named {name:?}."), "List the tools.");
        }
        self.post_json(&format!("/v1/tools/{name}"), arguments).await
    }

    /// Posts JSON to one of the daemon's routes.
    pub async fn post_json(&self, path: &str, body: String) -> Reply {
        self.fetch_reply(Method::POST, path, body).await
    }

    /// Reads one of the daemon's routes.
    pub async fn get_json(&self, path: &str) -> Reply {
        self.fetch_reply(Method::GET, path, String::new()).await
    }

    /// Reads a streaming route, and passes each chunk to `receive` until the stream ends.
    pub async fn read_stream(&self, path: &str, mut receive: impl FnMut(&[u8])) -> Result<(), Reply> {
        let (_connection, response) = self
            .send_request(Method::GET, path, String::new())
            .await
            .map_err(|failure| self.build_failure_reply(failure))?;
        if !response.status().is_success() {
            return Err(read_reply(response).await.unwrap_or_else(|failure| self.build_failure_reply(failure)));
        }
        let mut body = response.into_body();
        while let Some(Ok(frame)) = body.frame().await {
            if let Some(data) = frame.data_ref() {
                receive(data);
            }
        }
        Ok(())
    }

    async fn fetch_reply(&self, method: Method, path: &str, body: String) -> Reply {
        if body.len() > MAX_BODY_BYTES {
            let message = format!("The request is larger than {} MiB.", MAX_BODY_BYTES >> 20);
            return Reply::build_error("INVALID_ARGUMENT", &message, "Send less.");
        }
        let exchange = async {
            let (connection, response) = self.send_request(method, path, body).await?;
            let reply = read_reply(response).await?;
            self.idle_connections.lock().expect("nothing panics under this lock").push(connection);
            Ok(reply)
        };
        let outcome = timeout(REPLY_TIMEOUT, exchange).await.unwrap_or(Err(TransportError::NoResponse));
        outcome.unwrap_or_else(|failure| self.build_failure_reply(failure))
    }

    async fn send_request(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<(Connection, Response<Incoming>), TransportError> {
        let mut connection = match self.take_idle_connection().await {
            Some(connection) => connection,
            None => self.open_connection().await?,
        };
        let token = read_private_file(&self.token_file).map_err(|error| TransportError::NotSent(error.to_string()))?;
        let request = build_request(connection.port, path)
            .method(method)
            .header(AUTHORIZATION, format!("Bearer {}", token.trim_start_matches('\u{feff}').trim()))
            .header(CONTENT_TYPE, "application/json")
            .body(Full::from(body))
            .map_err(|_| TransportError::NotSent(format!("{} does not hold a token", self.token_file.display())))?;
        let response = connection.sender.send_request(request).await.map_err(|_| TransportError::NoResponse)?;
        Ok((connection, response))
    }

    async fn take_idle_connection(&self) -> Option<Connection> {
        loop {
            let mut connection = self.idle_connections.lock().expect("nothing panics under this lock").pop()?;
            if connection.sender.ready().await.is_ok() {
                return Some(connection);
            }
        }
    }

    async fn open_connection(&self) -> Result<Connection, TransportError> {
        let not_running = || TransportError::NotSent("it is not running".into());
        let read = |name| {
            read_private_file(&self.home.join(name)).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => not_running(),
                _ => TransportError::NotSent(error.to_string()),
            })
        };
        let port = parse_listening_port(&read(READY_FILE)?).ok_or_else(not_running)?;
        let listener_key = read(LISTENER_KEY_FILE)?;
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.map_err(|_| not_running())?;
        match timeout(PROOF_TIMEOUT, authenticate_listener(stream, port, &listener_key)).await {
            Ok(Some(sender)) => Ok(Connection { sender, port }),
            _ => {
                Err(TransportError::NotSent(format!("the program on port {port} did not prove that it is the daemon")))
            }
        }
    }

    fn build_failure_reply(&self, failure: TransportError) -> Reply {
        let start = format!(
            "run `companion start --home '{}'`, with --dev for a local chain or --enable-sepolia-writes for a test \
             network",
            self.home.display()
        );
        let (message, hint) = match failure {
            TransportError::NotSent(cause) => (
                format!("The Companion daemon cannot be reached: {cause}. Nothing was done."),
                format!("Ask the user to {start}, then call again."),
            ),
            TransportError::NoResponse => (
                "The Companion daemon did not answer, so the outcome is unknown.".to_owned(),
                format!("Ask again with the same operationKey, never a new one. If the daemon has stopped, {start}."),
            ),
        };
        Reply::build_error("DAEMON_UNAVAILABLE", &message, &hint)
    }
}

impl Reply {
    /// Removes and returns the base64 image, if the result's first field is `png`.
    pub fn take_image(&mut self) -> Option<String> {
        let (png, rest) = self.json.strip_prefix(r#"{"png":""#)?.split_once(r#"","#)?;
        let (png, rest) = (png.to_owned(), format!("{{{rest}"));
        self.json = rest;
        Some(png)
    }

    fn build_error(code: &str, message: &str, hint: &str) -> Self {
        Self {
            json: json!({ "error": { "code": code, "message": message, "hint": hint } }).to_string(),
            is_error: true,
        }
    }
}

/// Only the port is taken from the ready file, so that no file can send the token off this machine.
fn parse_listening_port(ready: &str) -> Option<u16> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Ready {
        tools_origin: String,
    }
    serde_json::from_str::<Ready>(ready).ok()?.tools_origin.rsplit(':').next()?.parse().ok()
}

async fn authenticate_listener(stream: TcpStream, port: u16, listener_key: &str) -> Option<SendRequest<Full<Bytes>>> {
    stream.set_nodelay(true).ok()?;
    let (mut sender, driver) = http1::handshake(TokioIo::new(stream)).await.ok()?;
    tokio::spawn(driver);
    let nonce = proof::generate_random_hex();
    let request = build_request(port, &format!("{}?nonce={nonce}", proof::ROUTE)).body(Full::default()).ok()?;
    let response_body = Limited::new(sender.send_request(request).await.ok()?.into_body(), 128).collect().await.ok()?;
    sender.ready().await.ok()?;
    proof::verify_proof(listener_key, &nonce, port, &response_body.to_bytes()).then_some(sender)
}

fn build_request(port: u16, path: &str) -> hyper::http::request::Builder {
    Request::builder().uri(path).header(HOST, format!("127.0.0.1:{port}"))
}

async fn read_reply(response: Response<Incoming>) -> Result<Reply, TransportError> {
    let is_error = !response.status().is_success();
    let body = response.into_body().collect().await.map_err(|_| TransportError::NoResponse)?.to_bytes();
    Ok(Reply { json: String::from_utf8_lossy(&body).into_owned(), is_error })
}
