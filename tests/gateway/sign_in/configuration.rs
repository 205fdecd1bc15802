//! Settings of `sign_in` that cannot work, or would be unsafe.

use super::*;

async fn env_with_sign_in() -> TestEnv {
    let mut env = TestEnv::new(POLICY).await;
    enable_sign_in(&mut env);
    env.save();
    stdout_of(&env, &["check"]).await;
    env
}

#[tokio::test]
async fn each_wrong_setting_is_refused_with_its_cause() {
    let mut env = env_with_sign_in().await;
    let good = env.config["sign_in"].clone();
    let redirect = |uri: &str| json!({ "redirect_uris": [uri] });
    let host = |host: &str| json!({ "client_hosts": [host] });
    for (changes, text) in [
        (
            json!({ "client_id": null }),
            "https://gateway.test/console/callback",
        ),
        (json!({ "scopes": null }), "`sign_in` needs `scopes`"),
        (json!({ "scopes": {} }), "nobody could sign in"),
        (json!({ "scopes": { "engineer": ["two words"] } }), "scope"),
        (
            json!({ "issuer": "https://unknown.test" }),
            "https://unknown.test",
        ),
        (json!({ "token_lifetime": "61m" }), "at most 1h"),
        (json!({ "token_lifetime": "500ms" }), "at least 1s"),
        (json!({ "session": "500ms" }), "at least 1s"),
        (
            json!({ "provider_parameters": { "redirect_uri": "x" } }),
            "sets this parameter itself",
        ),
        (redirect("client.test/callback"), "expected a whole URL"),
        (
            redirect("http://localhost:3000/callback"),
            "loopback is always permitted",
        ),
        (redirect("http://client.test/callback"), "must use https"),
        (redirect("ftp://client.test/callback"), "must use https"),
        (redirect("javascript:alert(1)"), "must use https"),
        (redirect("https://*.client.test/"), "has no `*`"),
        (redirect("https://client.test/#here"), "has no `*`"),
        (redirect("https://user@client.test/"), "user name"),
        (redirect("https://:password@client.test/"), "user name"),
        (
            redirect("https://Client.test"),
            "write https://client.test/",
        ),
        (host("https://client.test"), "expected one host"),
        (host("*.client.test"), "expected one host"),
        (host("client.test\\path"), "expected one host"),
    ] {
        env.config["sign_in"] = merged(good.clone(), &changes);
        assert_says(&load_error(&env).await, &[text]);
    }
}

#[tokio::test]
async fn settings_elsewhere_that_conflict_with_sign_in_are_refused() {
    let mut env = env_with_sign_in().await;
    let good = env.config.clone();
    let second = Issuer::start().await;
    let two_issuers = json!([{ "issuer": env.issuer.url() }, { "issuer": second.url() }]);
    let servers = json!({ "s": merged(good["servers"]["s"].clone(), &json!({ "issuers": [env.issuer.url()] })) });
    let named = merged(
        good["sign_in"].clone(),
        &json!({ "issuer": env.issuer.url() }),
    );
    env.write(
        "dev-key.pem",
        rcgen::KeyPair::generate().unwrap().serialize_pem(),
    );
    let development = json!([{ "issuer": "development", "dev_key_file": "dev-key.pem" }]);
    for (changes, text) in [
        (json!({ "public_url": "http://gateway.test" }), "plain http"),
        (
            json!({ "console": { "client_id": "another" } }),
            "the application of `sign_in`",
        ),
        (
            json!({ "issuers": two_issuers, "servers": servers }),
            "one must be named",
        ),
        (
            json!({ "issuers": two_issuers, "servers": servers, "sign_in": named, "console": { "issuer": second.url() } }),
            "must name the same issuer",
        ),
        (
            json!({ "issuers": development, "sign_in": {} }),
            "on loopback",
        ),
        (
            json!({ "issuers": development, "public_url": "http://127.0.0.1:8080" }),
            "has no applications",
        ),
    ] {
        env.config = merged(good.clone(), &changes);
        assert_says(&load_error(&env).await, &[text]);
    }
}
