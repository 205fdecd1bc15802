//! `servers_dir:` and `baseline:`.

mod baseline;
mod broken_files;
mod conflicts;
mod permissions;
mod watch;

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// A gateway with no server of its own, and a folder `teams`.
async fn teams_env() -> TestEnv {
    let mut env = TestEnv::new(ALLOW_ALL).await;
    env.config = merged(
        env.config,
        &json!({ "servers": null, "servers_dir": { "path": "teams" } }),
    );
    fs::create_dir(env.path("teams")).unwrap();
    env
}

fn allowing(tool: &str) -> Value {
    json!({ "rules": [{ "name": "own", "effect": "allow", "tools": [tool] }] })
}

impl TestEnv {
    fn team_url(&self, name: &str) -> String {
        format!("{}/{name}", self.upstream.origin)
    }

    /// A team's file that allows the tool `first`, with `changes`.
    fn team_text(&self, name: &str, changes: Value) -> String {
        merged(
            json!({ "url": self.team_url(name), "policy": allowing("first") }),
            &changes,
        )
        .to_string()
    }

    fn write_team(&self, name: &str, changes: Value) {
        self.write(&format!("teams/{name}.yaml"), self.team_text(name, changes));
    }

    fn team_agent(&self, gateway: &GatewayProcess, name: &str) -> Agent {
        let agent = self.agent(
            gateway,
            json!({ "aud": format!("{PUBLIC_URL}/{name}/mcp") }),
        );
        Agent {
            url: format!("{}/{name}/mcp", gateway.origin),
            ..agent
        }
    }

    async fn assert_check_fails(&self, text: &str) {
        self.save();
        let output = self.run(&["check"]).await;
        assert!(
            output.code == Some(1) && output.stderr.contains(text),
            "{text}: {output:?}"
        );
    }

    async fn assert_check_passes(&self) {
        self.save();
        let output = self.run(&["check"]).await;
        assert_eq!(output.code, Some(0), "{output:?}");
    }
}

async fn is_served(agent: &Agent) -> bool {
    agent.call("first", json!({})).await.status != 404
}
