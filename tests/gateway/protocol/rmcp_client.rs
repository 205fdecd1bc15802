//! The official Rust client, through the binary, to the demo servers, under the files in `policies/`.

use std::path::Path;

use mcp_pep_upstream_demo::{DemoServer, Domain, Trust};
use rmcp::model::{
    CallToolRequestParams, ClientConfig, ProtocolVersion, ReadResourceRequestParams,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::support::*;

const ERAS: [ProtocolVersion; 2] = [ProtocolVersion::V_2026_07_28, ProtocolVersion::V_2025_11_25];

struct Example {
    env: TestEnv,
    gateway: GatewayProcess,
    finance: DemoServer,
    _health: DemoServer,
}

struct Client(RunningService<RoleClient, ClientConfig>);

impl Example {
    /// Only the ports differ from the files as they are shipped.
    async fn start() -> Self {
        let env = TestEnv::new(ALLOW_ALL).await;
        for file in Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("policies")
            .read_dir()
            .unwrap()
        {
            let file = file.unwrap();
            if file.path().is_file() {
                std::fs::copy(file.path(), env.folder.path().join(file.file_name())).unwrap();
            }
        }
        let free_port = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let health = free_port().await;
        let finance = free_port().await;
        let url = |listener: &TcpListener| DemoServer::url_for(listener).unwrap();
        let config = (env.read("gateway.yaml"))
            .replace("127.0.0.1:8080", "127.0.0.1:0")
            .replace("127.0.0.1:9090", "127.0.0.1:0")
            .replace("http://127.0.0.1:9000", env.issuer.url())
            .replace("http://127.0.0.1:8001/mcp", &url(&health))
            .replace("http://127.0.0.1:8002/mcp", &url(&finance));
        env.write("gateway.yaml", config);
        let gateway = GatewayProcess::start(env.command(&["run"])).await;
        let start = |domain, listener| {
            let jwks_url = format!("{}/.well-known/jwks.json", gateway.origin);
            let trust = Trust {
                issuer: gateway.origin.clone(),
                jwks_url,
                audience: url(&listener),
            };
            DemoServer::start(domain, listener, trust).unwrap()
        };
        Self {
            _health: start(Domain::Health, health),
            finance: start(Domain::Finance, finance),
            env,
            gateway,
        }
    }

    fn agent(&self, server: &str, scope: &str) -> Agent {
        let url = format!("{}/{server}/mcp", self.gateway.origin);
        let claims = json!({ "aud": url, "scope": scope, "patient": "p-001" });
        Agent {
            url,
            ..self.env.agent(&self.gateway, claims)
        }
    }

    async fn connect(&self, server: &str, scope: &str, version: &ProtocolVersion) -> Client {
        let agent = self.agent(server, scope);
        let config =
            StreamableHttpClientTransportConfig::with_uri(agent.url).auth_header(agent.token);
        let lifecycle = match version.to_string().as_str() {
            MODERN => ClientLifecycleMode::Discover {
                preferred_versions: vec![version.clone()],
            },
            _ => ClientLifecycleMode::Initialize,
        };
        let transport = StreamableHttpClientTransport::with_client(http(), config);
        let client = ClientConfig::default().with_protocol_version(version.clone());
        let client = client
            .serve_with_lifecycle(transport, lifecycle)
            .await
            .unwrap();
        assert_eq!(client.peer_info().unwrap().protocol_version, *version);
        Client(client)
    }
}

/// A result as JSON, or an error in the form that it has on the wire.
fn outcome(result: Result<Value, ServiceError>) -> Value {
    match result {
        Ok(result) => result,
        Err(ServiceError::McpError(error)) => json!({ "error": error }),
        Err(other) => json!({ "transport": format!("{other:?}") }),
    }
}

impl Client {
    async fn call(&self, tool: &'static str, arguments: Value) -> Value {
        let request =
            CallToolRequestParams::new(tool).with_arguments(arguments.as_object().unwrap().clone());
        outcome(self.0.call_tool(request).await.map(|result| json!(result)))
    }

    async fn read(&self, uri: &str) -> Value {
        outcome(
            self.0
                .read_resource(ReadResourceRequestParams::new(uri))
                .await
                .map(|result| json!(result)),
        )
    }
}

#[tokio::test]
async fn a_tutor_reads_only_the_launch_patient_and_a_pipeline_also_records() {
    let example = Example::start().await;
    for era in &ERAS {
        let tutor = example
            .connect("health", "patient/Patient.r patient/Observation.rs", era)
            .await;
        let tools = json!(tutor.0.list_all_tools().await.unwrap());
        let mut tools = strings_at(&tools, "name");
        tools.sort_unstable();
        assert_eq!(
            tools,
            [
                "get_patient",
                "list_appointments",
                "record_lab_observation",
                "search_patients"
            ]
        );
        let templates = json!(tutor.0.list_all_resource_templates().await.unwrap());
        assert_eq!(
            strings_at(&templates, "uriTemplate").len(),
            2,
            "{templates}"
        );

        let lab = json!({ "patient_id": "p-001", "loinc_code": "4548-4", "value": 6.125 });
        let lacking = tutor.call("record_lab_observation", lab.clone()).await;
        assert!(
            lacking["transport"]
                .as_str()
                .unwrap()
                .contains("patient/Observation.c"),
            "{lacking}"
        );
        for refused in [
            tutor
                .call("get_patient", json!({ "patient_id": "p-002" }))
                .await,
            tutor.read("patient://p-002/labs").await,
        ] {
            assert_eq!(
                refused["error"]["data"]["reason"], "policy_denied",
                "{refused}"
            );
        }
        let own = tutor
            .call("get_patient", json!({ "patient_id": "p-001" }))
            .await;
        assert!(
            own["structuredContent"].to_string().contains("p-001"),
            "{own}"
        );

        let searcher = example.connect("health", "patient/Patient.s", era).await;
        let found = searcher
            .call("search_patients", json!({ "query": "Synthetic" }))
            .await;
        let patients = &found["structuredContent"]["patients"];
        assert_eq!(strings_at(patients, "patient_id"), ["p-001"]);
        assert!(!found.to_string().contains("p-002"), "{found}");

        let pipeline = example.connect("health", "patient/*.write", era).await;
        assert_eq!(
            pipeline.call("record_lab_observation", lab).await["isError"],
            false
        );
        let labs = tutor.read("patient://p-001/labs").await;
        assert!(
            labs["contents"][0]["text"]
                .as_str()
                .unwrap()
                .contains("6.125"),
            "{labs}"
        );
    }
}

#[tokio::test]
async fn neither_plain_scope_implies_the_other() {
    let example = Example::start().await;
    let booking = json!({ "patient_id": "p-002", "when": "2030-01-07T09:00:00", "reason": "Synthetic visit" });
    let calls = [
        ("get_patient", json!({ "patient_id": "p-002" })),
        ("book_appointment", booking),
    ];
    for era in &ERAS {
        for (scope, granted) in [
            ("patients:read", "get_patient"),
            ("appointments:write", "book_appointment"),
        ] {
            let client = example.connect("front-desk", scope, era).await;
            for (tool, arguments) in calls.clone() {
                let outcome = client.call(tool, arguments).await;
                assert_eq!(
                    outcome.get("content").is_some(),
                    tool == granted,
                    "{scope} {tool}: {outcome}"
                );
            }
        }
    }
}

#[tokio::test]
async fn only_small_payments_are_made() {
    let example = Example::start().await;
    for (earlier, era) in ERAS.iter().enumerate() {
        let client = example.connect("finance", "payments:write", era).await;
        let pay = |amount: Value| {
            client.call(
                "issue_payment",
                json!({ "supplier": "Synthetic", "amount": amount }),
            )
        };
        assert_says(
            &string_of(&pay(json!(2_500_000)).await["error"]["message"]),
            &["Payments above 1,000,000 go through treasury."],
        );
        assert_eq!(
            pay(json!(250_000)).await["error"]["data"]["reason"],
            "approval_pending"
        );
        let quoted = pay(json!("250000")).await;
        assert_eq!(quoted["isError"], true);
        assert_eq!(
            quoted["_meta"]["mcp-pep/refusal"]["reason"],
            "invalid_arguments"
        );
        assert_eq!(pay(json!(50)).await["structuredContent"]["amount"], 50);
        let made = client.call("list_payments", json!({})).await;
        assert_eq!(
            made["structuredContent"]["payments"]
                .as_array()
                .unwrap()
                .len(),
            earlier + 1
        );
    }
}

#[tokio::test]
async fn a_callers_token_opens_one_server_and_only_through_the_gateway() {
    let example = Example::start().await;
    let agent = example.agent("finance", "payments:read");
    assert_eq!(agent.call_reason("list_payments").await, "ok");
    assert_eq!(
        example.finance.last_claims().unwrap()["iss"],
        example.gateway.origin
    );
    for url in [
        example.finance.url().to_owned(),
        example.agent("health", "").url,
    ] {
        assert_eq!(
            Agent {
                url,
                ..agent.clone()
            }
            .call("list_payments", json!({}))
            .await
            .status,
            401
        );
    }
}
