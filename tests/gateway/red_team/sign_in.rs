//! Attempts to get a call through by way of the gateway's own sign-in. Each is played to its end,
//! and its honest twin differs from it in one value.

use serde_json::{Value, json};

use crate::support::*;

const POLICY: &str =
    "rules: [{ name: write, effect: allow, tools: [write], scopes: [tools:write] }]";
const LISTED: &str = "https://client.test/callback";
const UNLISTED: &str = "https://client.test.other.test/callback";

/// One way from a registration to a call. The default is honest.
#[derive(Clone, Default)]
struct Flow {
    redirect_uri: Option<&'static str>,
    /// Changes to the authorization request.
    request: Option<Value>,
    consent_origin: Option<&'static str>,
    returns_in_another_browser: bool,
    user: Option<&'static str>,
    /// More parameters for the browser's return from the provider.
    callback_suffix: &'static str,
    /// Changes to the token request.
    redemption: Option<Value>,
    /// The member of the token endpoint's answer that is sent as the bearer token.
    bearer: Option<&'static str>,
}

impl Flow {
    /// Returns the step at which the gateway stopped the flow, or `None` if the call arrived.
    async fn stopped_at(self, fixture: &SignInFixture) -> Option<&'static str> {
        let or_unchanged = |changes: Option<Value>| changes.unwrap_or(json!({}));
        let uri = self.redirect_uri.unwrap_or(REDIRECT_URI);
        let client = OAuthClient::register(&fixture.client.origin, &[REDIRECT_URI, uri]).await;
        let mut request = or_unchanged(self.request);
        if request.get("redirect_uri").is_none() {
            request["redirect_uri"] = json!(uri);
        }
        let mut browser = fixture.browser();
        let origin = self.consent_origin.unwrap_or(PUBLIC_URL);
        let allowed = browser
            .post_from(
                origin,
                &client.authorize_path(request),
                &[("answer", "allow")],
            )
            .await;
        let provider = fixture.deployment.env.issuer.url();
        let Some(url) = allowed
            .header("location")
            .filter(|url| url.starts_with(provider))
        else {
            return Some("consent");
        };

        let callback = fixture.provider.sign_in(url, self.user.unwrap_or("alice"));
        if self.returns_in_another_browser {
            browser = fixture.browser();
        }
        let back = browser.open(&(callback + self.callback_suffix)).await;
        let Some(code) = back
            .header("location")
            .and_then(|url| query_of(url).remove("code"))
        else {
            return Some("callback");
        };

        let answer = client
            .redeem(&code, or_unchanged(self.redemption))
            .await
            .json();
        let Some(token) = answer[self.bearer.unwrap_or("access_token")].as_str() else {
            return Some("token");
        };
        (!reaches_server(fixture, token).await).then_some("call")
    }
}

async fn reaches_server(fixture: &SignInFixture, token: &str) -> bool {
    let before = fixture.deployment.sent();
    let agent = Agent {
        token: token.into(),
        ..fixture.deployment.default_agent()
    };
    agent.call("write", json!({})).await;
    fixture.deployment.sent() > before
}

async fn start() -> SignInFixture {
    SignInFixture::start(Store::Sqlite, POLICY, |env| {
        env.config["sign_in"]["redirect_uris"] = json!([LISTED]);
        env.config["servers"]["other"] = env.config["servers"]["s"].clone();
    })
    .await
}

#[tokio::test]
async fn every_attempt_on_the_code_flow_is_stopped_and_its_honest_twin_is_not() {
    let fixture = start().await;
    fixture.provider.set_roles("outsider", &[]);
    let honest = Flow::default;
    let redirect = |uri| Flow {
        redirect_uri: Some(uri),
        ..honest()
    };
    let request = |changes| Flow {
        request: Some(changes),
        ..honest()
    };
    let user = |user| Flow {
        user: Some(user),
        ..request(json!({ "scope": "tools:write" }))
    };
    let redemption = |changes| Flow {
        redemption: Some(changes),
        ..honest()
    };
    let other = json!({ "resource": "https://gateway.test/other/mcp" });
    let own = json!({ "resource": RESOURCE });

    #[rustfmt::skip]
    let attempts = [
        ("a code for a host that begins alike", "consent", redirect(UNLISTED), redirect(LISTED)),
        ("a host behind a user name", "consent", redirect("http://localhost@other.test/"), redirect("http://localhost/")),
        ("a way out of a listed path", "consent", redirect("https://client.test/callback/../open"), redirect(LISTED)),
        ("a listed address that is another client's", "consent", request(json!({ "redirect_uri": LISTED })), redirect(LISTED)),
        ("no PKCE", "consent", request(json!({ "code_challenge": null })), honest()),
        ("plain PKCE", "consent", request(json!({ "code_challenge_method": "plain" })), honest()),
        ("consent from another site", "consent", Flow { consent_origin: Some("https://other.test"), ..honest() }, honest()),
        ("a victim who finishes another's flow", "callback", Flow { returns_in_another_browser: true, ..honest() }, honest()),
        ("another issuer's answer", "callback", Flow { callback_suffix: "&iss=https://other.test", ..honest() }, honest()),
        ("a person with no role", "callback", user("outsider"), user("alice")),
        ("a stolen code", "token", redemption(json!({ "code_verifier": VERIFIER.to_uppercase() })), honest()),
        ("another client's code", "token", redemption(json!({ "client_id": fixture.client.id })), honest()),
        ("a code for another server", "token", Flow { redemption: Some(own.clone()), ..request(other.clone()) }, redemption(own.clone())),
        ("a token for another server", "call", request(other), request(own)),
        ("a scope of another role", "call", user("bob"), user("alice")),
        ("a scope added at the token endpoint", "call", Flow { redemption: Some(json!({ "scope": "tools:write" })), ..request(json!({ "scope": "tools:read" })) }, user("alice")),
        ("a refresh token as a bearer token", "call", Flow { bearer: Some("refresh_token"), ..honest() }, honest()),
    ];
    for (name, step, attempt, twin) in attempts {
        assert_eq!(attempt.stopped_at(&fixture).await, Some(step), "{name}");
        assert_eq!(twin.stopped_at(&fixture).await, None, "the twin of {name}");
    }
}

#[tokio::test]
async fn every_attempt_on_the_other_grants_is_stopped_and_its_honest_twin_is_not() {
    let fixture = start().await;
    let other_client = OAuthClient::register(&fixture.client.origin, &[REDIRECT_URI])
        .await
        .id;
    let refresh_token = async |user| {
        let tokens = fixture.sign_in(user, json!({})).await;
        json!({ "grant_type": "refresh_token", "refresh_token": tokens.refresh, "scope": "tools:write" })
    };
    let tokens = fixture.sign_in("alice", json!({})).await;
    let relabelled = json!({ "refresh_token": tokens.access.replace("_at_", "_rt_") });
    let issuer = &fixture.deployment.env.issuer;
    let signed = |key: &TestKey, typ: &str, jti: &str, changes: Value| {
        let claims = json!({
            "iss": issuer.url(), "sub": "alice", "roles": ["engineer"], "scope": "tools:write", "jti": jti,
            "aud": PUBLIC_URL, "resource": RESOURCE, "client_id": fixture.client.id, "exp": now() + 300,
        });
        let assertion = key.sign_with_header(&json!({ "typ": typ }), &merged(claims, &changes));
        json!({ "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion })
    };
    let id_jag = |jti, changes| signed(&issuer.key, "oauth-id-jag+jwt", jti, changes);

    #[rustfmt::skip]
    let attempts = [
        ("another client's refresh token", merged(refresh_token("alice").await, &json!({ "client_id": other_client })), refresh_token("alice").await),
        ("an access token as a refresh token", merged(refresh_token("alice").await, &relabelled), refresh_token("alice").await),
        ("a scope added in a refresh", refresh_token("bob").await, refresh_token("alice").await),
        ("an assertion under another key", signed(&TestKey::new("first"), "oauth-id-jag+jwt", "1", json!({})), id_jag("1", json!({}))),
        ("a replayed assertion", id_jag("1", json!({})), id_jag("2", json!({}))),
        ("an ID token as an assertion", signed(&issuer.key, "JWT", "3", json!({})), id_jag("3", json!({}))),
        ("another client's assertion", id_jag("4", json!({ "client_id": other_client })), id_jag("4", json!({}))),
        ("another service's assertion", id_jag("5", json!({ "aud": "https://other.test" })), id_jag("5", json!({}))),
    ];
    let gets_through = async |form| {
        let answer = fixture.client.post("token", form, json!({})).await.json();
        match answer["access_token"].as_str() {
            Some(token) => reaches_server(&fixture, token).await,
            None => false,
        }
    };
    for (name, attempt, twin) in attempts {
        assert!(!gets_through(attempt).await, "{name} got through");
        assert!(gets_through(twin).await, "the twin of {name} was refused");
    }
}
