//! `servers_dir:` and `baseline:`.

mod baseline;
mod broken;
mod contests;
mod permits;
mod watch;

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// A gateway with no server of its own, and a folder `teams`.
async fn ingress() -> World {
    let mut world = World::new(ALLOW_ALL).await;
    world.config = merged(
        world.config,
        &json!({ "servers": null, "servers_dir": { "path": "teams" } }),
    );
    fs::create_dir(world.path("teams")).unwrap();
    world
}

fn allowing(tool: &str) -> Value {
    json!({ "rules": [{ "name": "own", "effect": "allow", "tools": [tool] }] })
}

impl World {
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

    fn team_agent(&self, gateway: &Process, name: &str) -> Agent {
        let agent = self.agent(
            gateway,
            json!({ "aud": format!("{PUBLIC_URL}/{name}/mcp") }),
        );
        Agent {
            url: format!("{}/{name}/mcp", gateway.origin),
            ..agent
        }
    }

    async fn check_says(&self, text: &str) {
        self.save();
        let ran = self.run(&["check"]).await;
        assert!(
            ran.code == Some(1) && ran.stderr.contains(text),
            "{text}: {ran:?}"
        );
    }

    async fn check_passes(&self) {
        self.save();
        let ran = self.run(&["check"]).await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
    }
}

async fn is_served(agent: &Agent) -> bool {
    agent.call("first", json!({})).await.status != 404
}
