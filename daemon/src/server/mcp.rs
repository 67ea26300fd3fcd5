//! MCP over streamable HTTP. It keeps no sessions, so every request is authenticated by its own token.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::middleware::{self, Next};
use axum::response::Response;
use companion_api::errors::ErrorResult;
use companion_mcp::link::Reply;
use companion_mcp::mcp::{Backend, McpServer};
use rmcp::RoleServer;
use rmcp::model::JsonObject;
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};

use super::App;
use crate::tools::{Caller, ToolDispatcher};

struct InProcessBackend(Arc<ToolDispatcher>);

pub(super) fn build_routes(app: &App) -> Router<App> {
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
    let dispatcher = app.dispatcher.clone();
    let service = StreamableHttpService::new(
        move || Ok(McpServer(InProcessBackend(dispatcher.clone()))),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    Router::new().route_service("/mcp", service).route_layer(middleware::from_fn_with_state(app.clone(), attach_caller))
}

async fn attach_caller(_: State<App>, caller: Caller, mut request: Request, next: Next) -> Response {
    request.extensions_mut().insert(caller);
    next.run(request).await
}

impl Backend for InProcessBackend {
    async fn invoke_tool(&self, name: &str, arguments: JsonObject, context: &RequestContext<RoleServer>) -> Reply {
        let caller = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get::<Caller>());
        let outcome = self
            .0
            .dispatch_call(*caller.expect("the middleware names the caller"), name, Value::Object(arguments))
            .await;
        Reply {
            is_error: outcome.is_err(),
            json: outcome.map_or_else(|error| json!(ErrorResult { error }).to_string(), |json| json.get().into()),
        }
    }
}
