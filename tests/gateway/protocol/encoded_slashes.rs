//! A resource whose URI has `%2F`.

use serde_json::json;

use crate::support::*;

const POLICY: &str = r#"
rules:
  - { name: branches, effect: allow, resources: ["repo://app/branch/{name}"] }
  - { name: no-secrets, effect: deny, resources: ["repo://app/branch/secret/*"] }
"#;

#[tokio::test]
async fn it_is_listed_and_read_as_it_was_spelled_unless_it_traverses_or_is_denied() {
    let (env, gateway) = serve(POLICY).await;
    let agent = env.agent(&gateway, json!({}));
    let uri = |name: &str| format!("repo://app/branch/{name}");
    let cases = [
        ("feature%2fx", "ok"),
        ("secret%2Fx", "policy_denied"),
        ("a%2F..%2F..%2Fkeys", "invalid_arguments"),
        ("%2Fetc%2Fpasswd", "invalid_arguments"),
    ];
    for (name, reason) in cases {
        let read = agent.modern("resources/read", json!({ "uri": uri(name) }));
        assert_eq!(read.fetch().await.reason(), reason, "{name}");
    }
    assert_eq!(
        env.upstream.last().json()["params"]["uri"],
        uri("feature%2fx")
    );

    let all = cases.map(|(name, _)| json!({ "uri": uri(name) }));
    env.upstream
        .respond_with(move |received| received.result(json!({ "resources": all })));
    let list = agent
        .modern("resources/list", json!({}))
        .fetch()
        .await
        .json();
    assert_eq!(
        list["result"]["resources"],
        json!([{ "uri": uri("feature%2fx") }])
    );
}
