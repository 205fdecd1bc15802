//! A gateway on either store, and the people who use its console.

use reqwest::{Method, RequestBuilder};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Sqlite,
    Redis,
}

pub struct Deployment {
    pub gateway: GatewayProcess,
    pub env: TestEnv,
    pub redis: Option<Redis>,
}

impl Deployment {
    pub async fn start(store: Store, policy: &str) -> Self {
        Self::of(store, TestEnv::new(policy).await).await
    }

    pub async fn of(store: Store, mut env: TestEnv) -> Self {
        let mut redis = None;
        if store == Store::Redis {
            let server = Redis::start("").await;
            env.config["store"] = json!(server.url());
            redis = Some(server);
        }
        Self {
            gateway: env.start().await,
            env,
            redis,
        }
    }

    /// Starts a second gateway. On Redis it shares only the store and the keys with the first.
    /// On SQLite it opens the same file.
    pub async fn replica(&self) -> GatewayProcess {
        let changes = match self.redis {
            Some(_) => json!({ "state_dir": "replica", "keys_file": "state/keys.json" }),
            None => json!({}),
        };
        self.replica_with(changes).await
    }

    pub async fn replica_with(&self, changes: Value) -> GatewayProcess {
        self.env.write(
            "replica.yaml",
            merged(self.env.config.clone(), &changes).to_string(),
        );
        GatewayProcess::start(self.env.command(&["run", "--config", "replica.yaml"])).await
    }

    /// Kills the gateway and any Redis server with SIGKILL, and starts them again.
    pub async fn crash(&mut self) {
        self.gateway.stop(Signal::KILL).await;
        if let Some(redis) = &mut self.redis {
            redis.kill();
            redis.launch().await;
        }
        self.gateway = self.env.start().await;
    }

    pub async fn set_policy(&self, policy: &str) {
        self.env.write("policy.yaml", policy);
        self.gateway.reload().await.unwrap();
    }

    /// Does `work` while the server's port refuses connections.
    pub async fn with_upstream_down(&self, work: impl AsyncFnOnce()) {
        let closed = TcpSocket::new_v4().unwrap();
        closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let mut config = self.env.config.clone();
        config["servers"]["s"]["url"] =
            json!(format!("http://{}/mcp", closed.local_addr().unwrap()));
        self.env.write("gateway.yaml", config.to_string());
        self.gateway.reload().await.unwrap();
        work().await;
        self.env.save();
        self.gateway.reload().await.unwrap();
    }

    /// Returns the agent of the client `client-1` and the user `user-1`.
    pub fn default_agent(&self) -> Agent {
        self.agent(json!({}))
    }

    pub fn agent(&self, claims: Value) -> Agent {
        self.env.agent(&self.gateway, claims)
    }

    pub fn console_user(&self, user: &str, roles: &[&str]) -> ConsoleUser {
        self.console_user_with(json!({ "sub": user, "roles": roles }))
    }

    pub fn console_user_with(&self, claims: Value) -> ConsoleUser {
        let defaults = json!({ "aud": format!("{PUBLIC_URL}/console"), "client_id": "terminal" });
        let claims = self.env.claims(merged(defaults, &claims));
        let token = self.env.issuer.key.sign(&claims);
        ConsoleUser {
            origin: self.gateway.origin.clone(),
            token,
        }
    }

    pub fn manager(&self) -> ConsoleUser {
        self.console_user("manager-1", &["manager"])
    }

    pub fn admin(&self) -> ConsoleUser {
        self.console_user("admin-1", &["mcp-pep-admin"])
    }

    /// Counts the requests that have reached the server.
    pub fn sent(&self) -> usize {
        self.env.upstream.received_requests().len()
    }

    /// Returns the amount that each budget account has spent.
    pub async fn spent(&self) -> Vec<String> {
        self.admin()
            .list("budgets")
            .await
            .iter()
            .map(|account| string_of(&account["spent"]))
            .collect()
    }

    pub async fn records(&self, filters: &[&str]) -> Vec<Value> {
        search_trail(&self.env, filters).await
    }

    /// Returns every byte of the SQLite files, or every key and value in Redis.
    pub async fn stored(&self) -> String {
        let dump = "local all = {} for _, key in ipairs(redis.call('KEYS', '*:values')) do all[#all + 1] = { key, redis.call('HGETALL', key) } end return all";
        let read = |name| {
            String::from_utf8_lossy(&std::fs::read(self.env.path(name)).unwrap()).into_owned()
        };
        match &self.redis {
            Some(redis) => redis.command(&["EVAL", dump, "0"]).await,
            None => read("state/store.sqlite-wal") + &read("state/store.sqlite"),
        }
    }
}

/// A user with a token for the console's API.
pub struct ConsoleUser {
    pub origin: String,
    pub token: String,
}

impl ConsoleUser {
    pub fn at(self, gateway: &GatewayProcess) -> Self {
        Self {
            origin: gateway.origin.clone(),
            ..self
        }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        http()
            .request(method, format!("{}/console/api/{path}", self.origin))
            .bearer_auth(&self.token)
    }

    pub async fn get(&self, path: &str) -> TestResponse {
        self.request(Method::GET, path).fetch().await
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        let response = self.get(path).await;
        response
            .json()
            .as_array()
            .unwrap_or_else(|| panic!("{response:?}"))
            .clone()
    }

    pub async fn post(&self, path: &str, body: Value) -> TestResponse {
        self.request(Method::POST, path).json(&body).fetch().await
    }

    /// Tries to approve a request, and returns the HTTP status.
    pub async fn vote(&self, id: &str) -> u16 {
        self.post(&format!("approvals/{id}/approve"), json!({}))
            .await
            .status
    }

    pub async fn approve(&self, id: &str) {
        assert_eq!(self.vote(id).await, 200);
    }

    pub async fn run(&self, deployment: &Deployment, arguments: &[&str]) -> CommandOutput {
        let mut command = deployment.env.command(arguments);
        command
            .args(["--url", &self.origin])
            .env("MCP_PEP_TOKEN", &self.token);
        CommandOutput::of(command).await
    }
}

pub async fn add_block(deployment: &Deployment, kind: &str, name: &str) {
    assert_eq!(
        deployment
            .admin()
            .post("blocks", json!({ "kind": kind, "name": name }))
            .await
            .status,
        200
    );
}
