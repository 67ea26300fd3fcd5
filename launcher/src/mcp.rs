//! The MCP server, generic over the `Backend` that runs the tools.

use std::sync::LazyLock;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;

use crate::link::{DaemonClient, Reply};

/// The instructions and tools, as JSON. The daemon's tests keep it equal to the tool table.
pub const CATALOGUE_JSON: &str = include_str!("../catalogue.json");

static CATALOGUE: LazyLock<Catalogue> =
    LazyLock::new(|| serde_json::from_str(CATALOGUE_JSON).expect("the catalogue is generated and tested"));

/// Claude Desktop cancels a call after about 60 s, whatever is configured.
const SHORT_WAIT_CLIENT: &str = "claude-ai";
const SHORT_WAIT_SECONDS: u64 = 50;

/// The catalogue for `SHORT_WAIT_CLIENT`, with `SHORT_WAIT_SECONDS` as the maximum wait.
static SHORT_WAIT_CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let json = CATALOGUE_JSON.replace("at most 280", &format!("at most {SHORT_WAIT_SECONDS}"));
    serde_json::from_str(&json).expect("the catalogue is generated and tested")
});

#[derive(Deserialize)]
struct Catalogue {
    instructions: String,
    tools: Vec<Tool>,
}

/// Answers the handshake and `tools/list` by itself, and passes calls to the backend.
#[derive(Debug)]
pub struct McpServer<B>(pub B);

/// Runs tool calls.
pub trait Backend: Send + Sync + 'static {
    /// Runs one call. Failures are error results, so that the model sees them.
    fn invoke_tool(
        &self,
        name: &str,
        arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> impl Future<Output = Reply> + Send;
}

impl Backend for DaemonClient {
    async fn invoke_tool(&self, name: &str, arguments: JsonObject, _: &RequestContext<RoleServer>) -> Reply {
        self.call_tool(name, serde_json::Value::Object(arguments).to_string()).await
    }
}

impl<B: Backend> ServerHandler for McpServer<B> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("companion", env!("CARGO_PKG_VERSION")))
            .with_instructions(CATALOGUE.instructions.clone())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let catalogue = if needs_short_waits(&context) { &SHORT_WAIT_CATALOGUE } else { &CATALOGUE };
        Ok(ListToolsResult::with_all_items(catalogue.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut arguments = request.arguments.unwrap_or_default();
        if let Some(wait) = arguments.get_mut("waitSeconds").filter(|_| needs_short_waits(&context))
            && wait.as_u64().or_else(|| wait.as_str()?.parse().ok()) > Some(SHORT_WAIT_SECONDS)
        {
            *wait = SHORT_WAIT_SECONDS.into();
        }
        let mut reply = self.0.invoke_tool(&request.name, arguments, &context).await;
        // No structured content: clients that receive both text and structured content drop one of them.
        let image = reply.take_image().map(|png| ContentBlock::image(png, "image/png"));
        let content = [ContentBlock::text(reply.json)].into_iter().chain(image).collect();
        Ok(if reply.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}

fn needs_short_waits(context: &RequestContext<RoleServer>) -> bool {
    context.client_info().is_some_and(|client| client.name == SHORT_WAIT_CLIENT)
}
