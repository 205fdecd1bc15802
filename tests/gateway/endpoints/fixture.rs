//! A gateway with the members `a` and `b` behind the endpoint `all`.

use super::*;

pub struct Fixture {
    pub deployment: Deployment,
    pub a: Member,
    pub b: Member,
}

/// A fixture whose gateway has not started. The members' policies are `a.yaml` and `b.yaml`.
pub struct Setup {
    pub env: TestEnv,
    pub a: Member,
    pub b: Member,
}

impl Setup {
    pub async fn new(revision: Revision) -> Self {
        let mut env = TestEnv::new(ALLOW_ALL).await;
        let a = Member::start("a", revision).await;
        let b = Member::start("b", revision).await;
        env.config["servers"] = json!({
            "a": { "url": a.url(), "policy": "a.yaml" },
            "b": { "url": b.url(), "policy": "b.yaml" },
        });
        env.config["endpoints"] =
            json!({ "all": { "servers": ["a", "b"], "list_timeout": "30s" } });
        env.write("a.yaml", policy_of("a", ""));
        env.write("b.yaml", policy_of("b", ""));
        Self { env, a, b }
    }

    pub fn endpoint(mut self, changes: Value) -> Self {
        let endpoint = &mut self.env.config["endpoints"]["all"];
        *endpoint = merged(endpoint.take(), &changes);
        self
    }

    pub fn server(mut self, name: &str, changes: Value) -> Self {
        let server = &mut self.env.config["servers"][name];
        *server = merged(server.take(), &changes);
        self
    }

    /// Adds rules, or further keys, to a member's policy.
    pub fn policy(self, name: &str, more: &str) -> Self {
        self.env
            .write(&format!("{name}.yaml"), policy_of(name, more));
        self
    }

    pub async fn start(self) -> Fixture {
        self.start_on(Store::Sqlite).await
    }

    pub async fn start_on(self, store: Store) -> Fixture {
        Fixture {
            deployment: Deployment::of(store, self.env).await,
            a: self.a,
            b: self.b,
        }
    }
}

/// Allows all tools and prompts, and the member's own URIs.
pub fn policy_of(member: &str, more: &str) -> String {
    format!(
        "rules:\n  - {{ name: all, effect: allow, tools: '*', prompts: '*', resources: 'ui://{member}/*' }}\n{more}\n"
    )
}

/// Returns an agent at `/NAME/mcp`, with a token for that path unless `claims` say otherwise.
pub fn agent_at(env: &TestEnv, gateway: &GatewayProcess, name: &str, claims: Value) -> Agent {
    let audience = json!({ "aud": format!("{PUBLIC_URL}/{name}/mcp") });
    Agent {
        url: format!("{}/{name}/mcp", gateway.origin),
        ..env.agent(gateway, merged(audience, &claims))
    }
}

impl Fixture {
    pub async fn start(members: Revision) -> Self {
        Setup::new(members).await.start().await
    }

    pub fn agent_at(&self, name: &str, claims: Value) -> Agent {
        agent_at(&self.deployment.env, &self.deployment.gateway, name, claims)
    }

    pub fn agent(&self, user: &str) -> Agent {
        self.agent_at("all", json!({ "sub": user }))
    }

    pub async fn client(&self, revision: Revision) -> Client {
        Client::connect(self.agent("user-1"), revision).await
    }

    pub async fn other_client(&self, revision: Revision) -> Client {
        Client::connect(self.agent("user-2"), revision).await
    }

    pub async fn set_members(&mut self, servers: Value) {
        self.deployment.env.config["endpoints"]["all"]["servers"] = servers;
        self.deployment.env.save();
        self.deployment.gateway.reload().await.unwrap();
    }
}

pub const ALL_TOOLS: [&str; 4] = ["a__work", "a__pay", "b__work", "b__pay"];
pub const TOOLS_OF_B: [&str; 2] = ["b__work", "b__pay"];
