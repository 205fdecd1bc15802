//! The health server: six synthetic patients with conditions, appointments and labs.

mod catalog;
mod fhir;
mod prompts;
mod records;
mod resources;
mod tools;

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    handler::server::router::tool::ToolRouter,
    model::{
        Implementation, ListResourceTemplatesResult, ListResourcesResult, PaginatedRequestParams,
        ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ServerCapabilities,
        ServerConfig,
    },
    prompt_handler,
    service::RequestContext,
    tool_handler,
};

use records::Records;

#[derive(Clone)]
pub(crate) struct Health {
    records: Arc<Mutex<Records>>,
    tools: Arc<ToolRouter<Self>>,
}

impl Health {
    pub(crate) fn new() -> Self {
        Self {
            records: Arc::new(Mutex::new(Records::seeded())),
            tools: Arc::new(Self::tool_router()),
        }
    }
}

#[tool_handler(router = self.tools)]
#[prompt_handler]
impl ServerHandler for Health {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_resources()
                .enable_prompts()
                .build(),
        )
        .with_server_info(Implementation::new(
            "demo-health",
            env!("CARGO_PKG_VERSION"),
        ))
        .with_instructions("Synthetic health records of the patients p-001 to p-006.")
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(resources::list()))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(
            resources::templates(),
        ))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let contents = resources::read(&request.uri, &self.records.lock())?;
        Ok(ReadResourceResult::new(vec![contents]).into())
    }
}
