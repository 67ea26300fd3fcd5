//! The loopback HTTP server: tools, MCP, events, the owner's routes and the dashboard's files.

pub(crate) mod access;
mod credentials;
mod listener;
mod mcp;
mod owner;
mod pages;
mod reports;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Request, State};
use axum::handler::Handler;
use axum::http::header::{CONNECTION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use companion_api::errors::{ErrorResult, get_http_status};
use companion_api::presenter::Presenter;
use companion_core::error::{ApiError, Code, build_argument_error};
use companion_mcp::link::MAX_BODY_BYTES;
use companion_runtime::Runtime;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use self::access::Access;
use self::listener::BoundedListener;
use crate::tools::{Caller, ToolDispatcher, table};

struct Server {
    dispatcher: Arc<ToolDispatcher>,
    access: Arc<Access>,
    port: u16,
}

type App = Arc<Server>;

/// An `ApiError` as an HTTP reply.
pub(crate) struct HttpError(ApiError);

type Result<T, E = HttpError> = std::result::Result<T, E>;

/// A JSON body, whatever its content type says. An empty one is `{}`.
struct Body<T>(T);

/// The query of a route that takes parameters. One that `T` does not know is refused.
struct Query<T>(T);

/// The query of a route that takes no parameters.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoParameters {}

/// The routes whose handlers read a query. Every other route under `/v1` refuses one.
const ROUTES_WITH_QUERY: [&str; 5] = ["/v1/proof", "/v1/totals", "/v1/events", "/v1/approvals", "/v1/requests"];
/// A burst of connections waits in the system's queue, up to this many or the system's own maximum.
const LISTEN_BACKLOG: i32 = 4096;

/// A caller with the root's own token or a dashboard session.
struct Root;

/// Builds the router with every route.
pub(crate) fn build_router(dispatcher: Arc<ToolDispatcher>, access: Arc<Access>, port: u16) -> Router {
    let app = Arc::new(Server { dispatcher, access, port });
    Router::new()
        .route("/health", get(get_health))
        .route(companion_mcp::proof::ROUTE, get(get_listener_proof))
        .route("/v1/tools", get(async |_: Caller| Json(table::build_catalogue())))
        .route("/v1/tools/{name}", post(call_tool))
        .merge(mcp::build_routes(&app))
        .merge(reports::build_routes())
        .merge(owner::build_routes())
        .merge(credentials::build_routes())
        .fallback(pages::serve_file.layer(pages::build_header_layer()))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(app.clone(), check_origin))
        .with_state(app)
}

/// Serves until the process ends, on at most `max_connections` at once.
pub(crate) async fn serve_http(
    listener: std::net::TcpListener,
    router: Router,
    max_connections: usize,
) -> anyhow::Result<()> {
    listener.set_nonblocking(true)?;
    rustix::net::listen(&listener, LISTEN_BACKLOG)?;
    let permits = Arc::new(Semaphore::new(max_connections));
    let free_permits = permits.clone();
    // Above half of `max_connections`, disable keep-alive, since idle connections would block new clients.
    let close_when_scarce = move |mut response: Response| {
        if free_permits.available_permits() < max_connections / 2 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        std::future::ready(response)
    };
    let listener = BoundedListener { listener: tokio::net::TcpListener::from_std(listener)?, permits };
    Ok(axum::serve(listener, router.layer(middleware::map_response(close_when_scarce))).await?)
}

impl Server {
    fn get_runtime(&self) -> &Arc<Runtime> {
        &self.dispatcher.runtime
    }

    fn get_presenter(&self) -> &Presenter {
        &self.dispatcher.results.presenter
    }

    fn is_same_origin(&self, headers: &HeaderMap) -> bool {
        let is_ours = |authority: &str| {
            authority
                .rsplit_once(':')
                .is_some_and(|(host, port)| matches!(host, "127.0.0.1" | "localhost") && port.parse() == Ok(self.port))
        };
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        text(HOST).is_some_and(is_ours)
            && text(ORIGIN).is_none_or(|origin| origin.strip_prefix("http://").is_some_and(is_ours))
    }
}

/// Rejects cross-origin requests, DNS rebinding, and a query on a `/v1` route that takes none.
async fn check_origin(State(app): State<App>, request: Request, next: Next) -> Result<Response> {
    if !app.is_same_origin(request.headers()) {
        return Err(Code::Forbidden
            .with_message("The Host or Origin is not this daemon's.", "Use the toolsOrigin of mcp-ready.json.")
            .into());
    }
    let path = request.uri().path();
    if path.starts_with("/v1/") && !ROUTES_WITH_QUERY.contains(&path) {
        parse_query::<NoParameters>(request.uri())?;
    }
    Ok(next.run(request).await)
}

fn parse_query<T: DeserializeOwned>(uri: &axum::http::Uri) -> Result<T> {
    let query = axum::extract::Query::try_from_uri(uri);
    query.map(|query| query.0).map_err(|error| {
        build_argument_error(format!("{}.", error.body_text()), "docs/http.md lists each route's parameters.").into()
    })
}

async fn get_health(State(app): State<App>) -> Json<Value> {
    let is_healthy = app.get_runtime().polls.subscribe_to_polls().borrow().error.is_none()
        && app.get_runtime().journal.check_writable().is_ok();
    Json(json!({"status": if is_healthy { "ok" } else { "degraded" }, "version": env!("CARGO_PKG_VERSION")}))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Challenge {
    nonce: String,
}

async fn get_listener_proof(State(app): State<App>, Query(challenge): Query<Challenge>) -> String {
    app.access.sign_listener_proof(&challenge.nonce, app.port)
}

async fn call_tool(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Body(arguments): Body<Value>,
) -> Result<Json<Box<RawValue>>> {
    Ok(Json(app.dispatcher.dispatch_call(caller, &name, arguments).await?))
}

impl From<ApiError> for HttpError {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (
            StatusCode::from_u16(get_http_status(self.0.code)).expect("the statuses are constants"),
            Json(ErrorResult { error: self.0 }),
        )
            .into_response()
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Ok(app.access.authenticate_caller(&parts.headers)?)
    }
}

impl FromRequestParts<App> for Root {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        match app.access.authenticate_caller(&parts.headers)? {
            Caller::Root => Ok(Self),
            _ => Err(Code::Forbidden
                .with_message("A node's credential cannot do this.", "Use the `companion` command.")
                .into()),
        }
    }
}

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        parse_query(&parts.uri).map(Self)
    }
}

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = HttpError;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let too_large = |_| {
            build_argument_error(
                format!("The request broke off, or is larger than {} MiB.", MAX_BODY_BYTES >> 20),
                "Send less.",
            )
        };
        let bytes = Bytes::from_request(request, app).await.map_err(too_large)?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let parsed = serde_json::from_slice(if text.is_empty() { b"{}" } else { text });
        parsed.map(Self).map_err(|error| {
            build_argument_error(format!("The request is not the JSON that is expected: {error}."), "Correct it.")
                .into()
        })
    }
}
