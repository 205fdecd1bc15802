//! Outgoing connections through an HTTP proxy.

mod server;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;
use server::{ProxyServer, Tunnels, USER_INFO};

/// With this library, a connection that does not use the proxy stays on loopback too.
const RESOLVER: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    __typeof__(&getaddrinfo) real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real("127.0.0.1", service, hints, found);
}
"#;

struct Network {
    env: TestEnv,
    authority: CertificateAuthority,
    proxy: ProxyServer,
}

impl Network {
    async fn new(policy: &str, tunnels: Tunnels) -> Self {
        let env = TestEnv::new(policy).await;
        let authority = CertificateAuthority::new("test");
        authority.install(&env);
        env.write("resolver.c", RESOLVER);
        let mut compile = Command::new("cc");
        compile
            .args(["-shared", "-fPIC", "-o", "resolver.so", "resolver.c"])
            .current_dir(env.folder.path());
        assert_eq!(CommandOutput::of(compile).await.code, Some(0));
        Self {
            env,
            authority,
            proxy: ProxyServer::start(tunnels).await,
        }
    }

    async fn https(&self, mock: &MockServer, name: &str) -> String {
        named(&self.authority.tls_proxy(mock, name, false).await, name)
    }

    fn set_server(&mut self, changes: Value) {
        let server = &mut self.env.config["servers"]["s"];
        *server = merged(server.clone(), &changes);
    }

    fn command(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Command {
        let mut command = self.env.command(arguments);
        command
            .env("LD_PRELOAD", self.env.path("resolver.so"))
            .env("SSL_CERT_FILE", self.env.path("ca.pem"))
            .env("OTEL_BSP_SCHEDULE_DELAY", "20")
            .envs(variables.iter().copied());
        command
    }

    async fn start(&self, variables: &[(&str, &str)]) -> GatewayProcess {
        self.env.save();
        GatewayProcess::start(self.command(&["run"], variables)).await
    }

    async fn call(&self, gateway: &GatewayProcess) -> TestResponse {
        self.env
            .agent(gateway, json!({}))
            .call("t", json!({}))
            .await
    }
}

fn named(origin: &str, name: &str) -> String {
    origin.replace("127.0.0.1", name)
}

#[tokio::test]
async fn keys_tokens_servers_the_webhook_and_spans_pass_a_proxy_with_a_password() {
    for uses_variables in [true, false] {
        let mut network = Network::new(&approval_policy(MANAGERS), Tunnels::Allowed).await;
        let services = MockServer::start().await;
        let issuer = network.https(&services, "login.test").await;
        let keys = network.https(&network.env.issuer.mock, "keys.test").await;
        let introspection = network.https(&services, "introspection.test").await;
        let tokens = network.https(&services, "tokens.test").await;
        let webhook = network.https(&services, "hooks.test").await;
        let upstream = network.https(&network.env.upstream, "secure.test").await;
        let collector = Collector::start().await;
        let discovery = json!({
            "issuer": issuer,
            "jwks_uri": format!("{keys}/keys"),
            "introspection_endpoint": format!("{introspection}/introspect"),
        });
        let claims = network.env.claims(json!({ "active": true, "iss": issuer }));
        services.respond_with(move |received| match received.path.as_str() {
            "/introspect" => json_reply(200, claims.clone()),
            "/token" => bearer_reply("from-the-endpoint", 3600),
            _ => json_reply(200, discovery.clone()),
        });

        let client = json!({ "client_id": "gateway", "client_secret": "secret" });
        let grant = merged(
            client.clone(),
            &json!({ "token_url": format!("{tokens}/token") }),
        );
        let plain = named(&network.env.upstream.origin, "plain.test");
        let config = &mut network.env.config;
        config["issuers"] = json!([{ "issuer": issuer, "introspection": client }]);
        config["approval_webhook"] =
            json!({ "url": format!("{webhook}/hook"), "secret": "a synthetic webhook secret" });
        config["servers"]["plain"] =
            json!({ "url": plain, "policy": "policy.yaml", "audiences": [RESOURCE] });
        network
            .set_server(json!({ "url": upstream, "credential": { "client_credentials": grant } }));
        let url = network.proxy.url();
        let spans = named(&collector.origin, "spans.test");
        let mut variables = vec![("OTEL_EXPORTER_OTLP_ENDPOINT", &*spans)];
        if uses_variables {
            variables.extend([("HTTPS_PROXY", &*url), ("http_proxy", &*url)]);
        } else {
            network.env.config["proxy"] = json!(url);
            variables.extend([("ALL_PROXY", "socks5://unused.test"), ("NO_PROXY", "*")]);
        }
        let gateway = network.start(&variables).await;

        let signed = network.env.agent(&gateway, json!({ "iss": issuer }));
        let opaque = Agent {
            token: "opaque".into(),
            ..signed.clone()
        };
        let at_plain = Agent {
            url: format!("{}/plain/mcp", gateway.origin),
            ..signed.clone()
        };
        for agent in [&at_plain, &signed, &opaque] {
            assert_eq!(
                agent.call("pay", json!({ "amount": 1 })).await.reason(),
                "ok"
            );
            assert_eq!(
                network.env.upstream.last().header("proxy-authorization"),
                None
            );
        }
        assert_eq!(last_token(&network.env.upstream), "from-the-endpoint");
        pending_approval_id(signed.call("pay", json!({ "amount": 20_000 })).await);
        eventually("the webhook and the spans", async || {
            (services.last().path == "/hook" && !collector.spans().is_empty()).then_some(())
        })
        .await;
        let tunnels = [
            "hooks",
            "introspection",
            "keys",
            "login",
            "plain",
            "secure",
            "tokens",
        ];
        let mut expected = Vec::from(tunnels.map(|name| format!("CONNECT {name}.test")));
        expected.push("POST spans.test".into());
        assert_eq!(network.proxy.passed(), expected);
        assert!(!(gateway.log() + &network.env.trail_text()).contains("s3cret"));
    }
}

#[tokio::test]
async fn the_consoles_sign_in_passes_the_proxy() {
    let mut network = Network::new(ALLOW_ALL, Tunnels::Allowed).await;
    let provider = MockServer::start().await;
    let issuer = network.https(&provider, "login.test").await;
    let discovery = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
    });
    provider.respond_with(move |_| json_reply(200, discovery.clone()));
    // The keys are on loopback, so only the sign-in has a reason to use the proxy.
    let keys = format!("{}/keys", network.env.issuer.url());
    network.env.config["issuers"] = json!([{ "issuer": issuer, "jwks_url": keys }]);
    network.env.config["console"] = json!({ "client_id": "console" });
    let gateway = network
        .start(&[("HTTPS_PROXY", &network.proxy.url())])
        .await;
    let response = gateway.get("/console/sign-in").await;
    assert_says(response.header("location").unwrap(), &[&issuer]);
    assert_eq!(network.proxy.passed(), ["CONNECT login.test"]);
}

#[tokio::test]
async fn the_variables_are_read_as_other_programs_read_them() {
    let mut network = Network::new(ALLOW_ALL, Tunnels::Allowed).await;
    let origin = network.env.upstream.origin.clone();
    let with_port = named(origin.trim_start_matches("http://"), "mcp.corp.test");
    for (host, variable, no_proxy, is_proxied) in [
        ("mcp.corp.test", "HTTP_PROXY", "", true),
        (
            "mcp.corp.test",
            "all_proxy",
            "orp.test,mcp.corp.test:1",
            true,
        ),
        ("mcp.corp.test", "HTTPS_PROXY", "", false),
        (
            "mcp.corp.test",
            "HTTP_PROXY",
            "other.test, CORP.test",
            false,
        ),
        ("mcp.corp.test", "HTTP_PROXY", ".corp.test", false),
        ("mcp.corp.test", "HTTP_PROXY", "*.corp.test", false),
        ("mcp.corp.test", "HTTP_PROXY", &with_port, false),
        ("mcp.corp.test", "ALL_PROXY", "*", false),
        ("127.0.0.1", "HTTP_PROXY", "", false),
        ("localhost", "ALL_PROXY", "", false),
    ] {
        network.proxy = ProxyServer::start(Tunnels::Allowed).await;
        network.set_server(json!({ "url": named(&origin, host) }));
        let without_scheme = format!("{USER_INFO}@{}", network.proxy.address);
        let variables = [
            (variable, &*without_scheme),
            ("NO_PROXY", ""),
            ("no_proxy", no_proxy),
        ];
        let gateway = network.start(&variables).await;
        assert_eq!(network.call(&gateway).await.reason(), "ok");
        assert_eq!(
            network.proxy.passed(),
            Vec::from_iter(is_proxied.then(|| format!("CONNECT {host}"))),
            "{host} {variable} {no_proxy}"
        );
    }
}

#[tokio::test]
async fn spans_for_loopback_ignore_the_variables() {
    let network = Network::new(ALLOW_ALL, Tunnels::Allowed).await;
    let collector = Collector::start().await;
    let variables = [
        ("HTTP_PROXY", &*network.proxy.url()),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.origin),
    ];
    let gateway = network.start(&variables).await;
    assert_eq!(network.call(&gateway).await.reason(), "ok");
    eventually("a span", async || collector.spans().pop()).await;
    assert_eq!(network.proxy.passed(), [""; 0]);
}

#[tokio::test]
async fn the_nearest_setting_wins_and_applies_to_loopback() {
    let mut network = Network::new(ALLOW_ALL, Tunnels::Allowed).await;
    network.env.config["proxy"] = json!(network.proxy.url());
    network.set_server(json!({ "proxy": "none" }));
    let gateway = network.start(&[]).await;
    assert_eq!(network.call(&gateway).await.reason(), "ok");
    assert_eq!(network.proxy.passed(), ["GET 127.0.0.1"]);

    let own = ProxyServer::start(Tunnels::Allowed).await;
    network.set_server(json!({ "proxy": own.url(), "http2": true }));
    network.env.save();
    gateway.reload().await.unwrap();
    assert_eq!(network.call(&gateway).await.reason(), "ok");
    assert_eq!(own.passed(), ["CONNECT 127.0.0.1"]);

    network.proxy = ProxyServer::start(Tunnels::Allowed).await;
    network.env.config["proxy"] = json!(network.proxy.url());
    network.env.config["issuers"][0]["proxy"] = json!("none");
    let gateway = network.start(&[]).await;
    assert_eq!(network.call(&gateway).await.reason(), "ok");
    assert_eq!(network.proxy.passed(), [""; 0]);
}

#[tokio::test]
async fn a_proxy_may_itself_speak_tls() {
    let mut network = Network::new(ALLOW_ALL, Tunnels::Allowed).await;
    let front = network
        .authority
        .tls_in_front_of(&network.proxy.address, "proxy.test", false)
        .await;
    let proxy = named(&front, &format!("{USER_INFO}@proxy.test"));
    let url = network.https(&network.env.upstream, "secure.test").await;
    network.set_server(json!({ "url": url }));
    let gateway = network.start(&[("https_proxy", &proxy)]).await;
    assert_eq!(network.call(&gateway).await.reason(), "ok");
    assert_eq!(network.proxy.passed(), ["CONNECT secure.test"]);
}

#[tokio::test]
async fn where_tunnels_are_refused_only_plain_http_is_forwarded() {
    let mut network = Network::new(ALLOW_ALL, Tunnels::Refused).await;
    let url = network.proxy.url();
    let plain = named(&network.env.upstream.origin, "plain.test");
    network.set_server(json!({ "url": format!("{plain}/mcp") }));
    let gateway = network.start(&[("ALL_PROXY", &url)]).await;
    make_calls(&network.env.agent(&gateway, json!({})), 3).await;
    assert_eq!(network.proxy.passed(), ["POST plain.test"]);

    let secure = network.https(&network.env.upstream, "secure.test").await;
    network.set_server(json!({ "url": secure }));
    let gateway = network.start(&[("ALL_PROXY", &url)]).await;
    assert_has(
        &network.call(&gateway).await.refusal(),
        json!({ "status": 403, "sent": false }),
    );
    assert_eq!(network.env.upstream.received_requests().len(), 3);

    network.env.config["issuers"][0]["jwks_url"] = json!(secure);
    let gateway = network.start(&[("ALL_PROXY", &url)]).await;
    let line = gateway.wait_for_log("refused the tunnel").await;
    assert_says(&line, &[&network.proxy.address]);
}

#[tokio::test]
async fn a_wrong_password_is_reported_with_the_proxy_and_407_and_is_never_shown() {
    for (tunnels, is_https) in [(Tunnels::Allowed, true), (Tunnels::Refused, false)] {
        let mut network = Network::new(ALLOW_ALL, tunnels).await;
        let mut url = named(&network.env.upstream.origin, "far.test");
        if is_https {
            url = network.https(&network.env.upstream, "far.test").await;
        }
        let wrong = format!("http://ops:wr0ng@{}", network.proxy.address);
        let cause = format!("the proxy http://{} answered 407", network.proxy.address);
        let variables = [
            ("ALL_PROXY", &*wrong),
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*url),
            ("MCP_PEP_TOKEN", "token"),
        ];
        let trusted = network.env.issuer.url().to_owned();
        network.env.config["issuers"] =
            json!([{ "issuer": trusted }, { "issuer": url, "allow_http": true }]);
        network.set_server(json!({ "url": url, "issuers": [trusted] }));
        let gateway = network.start(&variables).await;

        let response = network.call(&gateway).await;
        assert_has(&response.refusal(), json!({ "status": 407, "sent": false }));
        assert_says(&response.body, &["proxy", "HTTP 407"]);
        for subject in ["the upstream", "issuer", "spans"] {
            eventually(subject, async || {
                let lines = gateway.logged(&cause);
                lines.into_iter().find(|line| line.contains(subject))
            })
            .await;
        }
        let mut shown = gateway.log() + &response.body + &network.env.trail_text();
        for arguments in [
            &["init", "--upstream", &url, "--dir", "new"][..],
            &["approvals", "list", "--url", &url],
        ] {
            let output = CommandOutput::of(network.command(arguments, &variables)).await;
            assert_ne!(output.code, Some(0));
            assert_says(&output.stderr, &[&cause]);
            shown += &output.stderr;
        }
        assert!(!shown.contains("wr0ng") && !shown.contains(&base64url("ops:wr0ng")));
        assert_eq!(network.env.upstream.received_requests().len(), 0);
    }
}

#[tokio::test]
async fn the_commands_pass_the_proxy() {
    let network = Network::new(ALLOW_ALL, Tunnels::Allowed).await;
    let upstream = &network.env.upstream;
    upstream.respond_with(|received| match received.method.as_str() {
        "GET" => json_reply(200, json!([])),
        _ => respond_from_catalog(&default_catalog(), received),
    });
    let server = network.https(upstream, "server.test").await;
    let console = named(&upstream.origin, "console.test");
    let variables = [
        ("ALL_PROXY", &*network.proxy.url()),
        ("MCP_PEP_TOKEN", "token"),
    ];
    for arguments in [
        &["init", "--upstream", &server][..],
        &["pin"],
        &["approvals", "list", "--url", &console],
    ] {
        let output = CommandOutput::of(network.command(arguments, &variables)).await;
        assert_eq!(output.code, Some(0), "{output:?}");
    }
    assert_eq!(
        network.proxy.passed(),
        ["CONNECT server.test", "GET console.test"]
    );
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_is_an_error_that_hides_its_password() {
    let mut network = Network::new(ALLOW_ALL, Tunnels::Allowed).await;
    for (proxy, cause) in [
        ("socks5://ops:s3cret@proxy.test", "SOCKS is not supported"),
        ("http://ops:12/s3cret@proxy.test", "%2F"),
        ("http://ops:a s3cret#@proxy.test", "%23"),
        ("ops:s3cret@proxy.test", "expected `none`, or a URL"),
    ] {
        network.env.config["proxy"] = json!(proxy);
        let error = load_error(&network.env).await;
        assert!(
            error.contains(cause) && !error.contains("s3cret"),
            "{error}"
        );
    }
    network.env.write(
        "gateway.yaml",
        r#"{ proxy: "http://ops:s3cret@proxy.test", typo: 1 }"#,
    );
    let error = stderr_of_failure(&network.env, &["run"]).await;
    assert_says(&error, &["typo", "http://ops:******@proxy.test"]);

    network.env.config.as_object_mut().unwrap().remove("proxy");
    network.set_server(json!({ "url": named(&network.env.upstream.origin, "far.test") }));
    network.env.save();
    let variables = [("all_proxy", "socks5://ops:s3cret@proxy.test")];
    let error = CommandOutput::of(network.command(&["run"], &variables))
        .await
        .stderr;
    assert!(
        error.contains("the variable all_proxy") && !error.contains("s3cret"),
        "{error}"
    );
}

#[tokio::test]
async fn a_team_gets_the_operators_proxy_and_needs_a_permit_for_another() {
    let mut network = Network::new(ALLOW_ALL, Tunnels::Allowed).await;
    std::fs::create_dir(network.env.path("teams")).unwrap();
    network.env.config["servers_dir"] = json!("teams");
    network.env.config["proxy"] = json!(network.proxy.url());
    let url = named(&network.env.upstream.origin, "team.test");
    let policy = json!({ "rules": [{ "name": "all", "effect": "allow", "tools": ["*"] }] });
    let team = json!({ "url": url, "policy": policy });
    let grant = json!({ "token_url": "https://tokens.test", "client_id": "a", "client_secret": "b", "proxy": "none" });
    for own in [
        json!({ "proxy": "none" }),
        json!({ "credential": { "client_credentials": grant } }),
    ] {
        network
            .env
            .write("teams/a.yaml", merged(team.clone(), &own).to_string());
        assert_says(
            &load_error(&network.env).await,
            &["choose its own proxy", "[proxy]"],
        );
    }

    network.env.config["servers_dir"] = json!({ "path": "teams", "permit": { "a": ["proxy"] } });
    for (own, is_proxied) in [(json!({ "proxy": "none" }), false), (json!({}), true)] {
        network
            .env
            .write("teams/a.yaml", merged(team.clone(), &own).to_string());
        let gateway = network.start(&[]).await;
        let agent = Agent {
            url: format!("{}/a/mcp", gateway.origin),
            ..network
                .env
                .agent(&gateway, json!({ "aud": format!("{PUBLIC_URL}/a/mcp") }))
        };
        assert_eq!(agent.call_reason("t").await, "ok");
        let passed = network.proxy.passed();
        assert_eq!(passed.contains(&"CONNECT team.test".into()), is_proxied);
    }
}
