use serde_json::json;

use crate::support::*;

const WORKLOAD: &str = "spiffe://example.test/billing";

fn over_tls(world: &World, gateway: &Process, client: reqwest::ClientBuilder) -> Agent {
    let agent = world.agent(gateway, json!({}));
    Agent {
        url: agent.url.replace("http:", "https:"),
        http: client.build().unwrap(),
        ..agent
    }
}

async fn connects(agent: Agent) -> bool {
    agent.legacy("ping", json!({})).send().await.is_ok()
}

#[tokio::test]
async fn the_listener_speaks_both_http_versions_and_takes_a_new_certificate_on_reload() {
    let (mut world, old, new) = (
        World::new(ALLOW_ALL).await,
        Authority::new("old"),
        Authority::new("new"),
    );
    old.install(&world);
    world.config["tls"] = json!({ "cert_file": "cert.pem", "key_file": "key.pem" });
    let gateway = world.start().await;
    let agent = |client| over_tls(&world, &gateway, client);
    for (client, version) in [
        (old.client(), reqwest::Version::HTTP_2),
        (old.client().http1_only(), reqwest::Version::HTTP_11),
    ] {
        let response = agent(client)
            .legacy("ping", json!({}))
            .send()
            .await
            .unwrap();
        assert_eq!(
            (response.status().as_u16(), response.version()),
            (200, version)
        );
    }
    assert!(
        !connects(world.agent(&gateway, json!({}))).await,
        "plain http is not served"
    );

    let connected = agent(old.client());
    assert_eq!(connected.tries("t").await, "ok");
    world.write("cert.pem", new.issue("127.0.0.1").0.pem());
    assert!(gateway.reload().await.unwrap_err().contains("key"));
    assert!(connects(agent(old.client())).await);
    new.install(&world);
    gateway.reload().await.unwrap();
    assert_eq!(
        [
            connects(agent(new.client())).await,
            connects(agent(old.client())).await
        ],
        [true, false]
    );
    assert_eq!(connected.tries("t").await, "ok");
}

#[tokio::test]
async fn a_client_certificate_names_the_workload_and_replaces_no_token() {
    let policy = format!(
        "rules: [{{ name: r, effect: allow, tools: [t], when: {{ caller.workload: {{ eq: '{WORKLOAD}' }} }} }}]"
    );
    let (mut world, ours, foreign) = (
        World::new(&policy).await,
        Authority::new("ours"),
        Authority::new("foreign"),
    );
    ours.install(&world);
    world.config["tls"] =
        json!({ "cert_file": "cert.pem", "key_file": "key.pem", "client_ca_file": "ca.pem" });
    let gateway = world.start().await;
    let holding = |identity| over_tls(&world, &gateway, ours.client().identity(identity));
    assert_eq!(holding(ours.identity(WORKLOAD)).tries("t").await, "ok");
    assert_eq!(
        holding(ours.identity("spiffe://example.test/other"))
            .tries("t")
            .await,
        "policy_denied"
    );
    assert_eq!(
        Agent {
            token: "none".into(),
            ..holding(ours.identity(WORKLOAD))
        }
        .tries("t")
        .await,
        "unauthenticated"
    );
    assert!(!connects(holding(foreign.identity(WORKLOAD))).await);
    assert!(!connects(over_tls(&world, &gateway, ours.client())).await);
}

#[tokio::test]
async fn an_upstream_is_called_only_under_the_right_authority_name_and_client_certificate() {
    let (mut world, gateway) = serve(ALLOW_ALL).await;
    let (agent, ours) = (world.agent(&gateway, json!({})), Authority::new("ours"));
    ours.install(&world);
    world.write("foreign.pem", Authority::new("foreign").0.pem());
    let (right, misnamed) = (
        ours.guard(&world.upstream, "127.0.0.1").await,
        ours.guard(&world.upstream, "other.test").await,
    );
    let tls = |changes| {
        merged(
            json!({ "ca_file": "ca.pem", "cert_file": "cert.pem", "key_file": "key.pem" }),
            &changes,
        )
    };
    for (server, reason) in [
        (json!({ "url": right, "tls": tls(json!({})) }), "ok"),
        (
            json!({ "url": right, "tls": tls(json!({ "ca_file": "foreign.pem" })) }),
            "upstream_unavailable",
        ),
        (
            json!({ "url": right, "tls": tls(json!({ "ca_file": null })) }),
            "upstream_unavailable",
        ),
        (
            json!({ "url": right, "tls": { "ca_file": "ca.pem" } }),
            "upstream_unavailable",
        ),
        (
            json!({ "url": misnamed, "tls": tls(json!({})) }),
            "upstream_unavailable",
        ),
        (
            json!({ "url": right, "tls": tls(json!({})), "http2": false }),
            "ok",
        ),
    ] {
        world.config["servers"]["s"] = merged(json!({ "policy": "policy.yaml" }), &server);
        world.save();
        gateway.reload().await.unwrap();
        assert_eq!(agent.tries("t").await, reason, "{server}");
    }
    // Only HTTP/2 carries the whole URL.
    let paths: Vec<_> = world
        .upstream
        .seen()
        .into_iter()
        .map(|seen| seen.path)
        .collect();
    assert_eq!(paths, [format!("{right}/"), "/".into()]);
}

#[tokio::test]
async fn an_issuer_under_a_private_authority_is_believed_once_that_is_configured() {
    let (mut world, ours) = (World::new(ALLOW_ALL).await, Authority::new("ours"));
    ours.install(&world);
    world.config["issuers"][0]["jwks_url"] =
        json!(ours.guard(&world.issuer.mock, "127.0.0.1").await + "/keys");
    world.config["issuers"][0]["tls"] = json!({ "cert_file": "cert.pem", "key_file": "key.pem" });
    let gateway = world.start().await;
    let agent = world.agent(&gateway, json!({}));
    assert_eq!(agent.call("t", json!({})).await.status, 503);
    world.config["issuers"][0]["tls"]["ca_file"] = json!("ca.pem");
    world.save();
    gateway.reload().await.unwrap();
    assert_eq!(agent.tries("t").await, "ok");
}

#[tokio::test]
async fn pem_files_may_be_indented_and_saved_on_windows() {
    let (mut world, authority) = (World::new(ALLOW_ALL).await, Authority::new("ours"));
    authority.install(&world);
    for name in ["cert.pem", "key.pem"] {
        let text = std::fs::read_to_string(world.path(name)).unwrap();
        world.write(name, format!("\u{feff}  {}", text.replace('\n', " \r\n  ")));
    }
    world.config["tls"] = json!({ "cert_file": "cert.pem", "key_file": "key.pem" });
    let gateway = world.start().await;
    assert_eq!(
        over_tls(&world, &gateway, authority.client())
            .tries("t")
            .await,
        "ok"
    );
}
