//! OpenID Connect's code flow with PKCE. There are no passwords: the visitor picks a synthetic
//! user.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use aws_lc_rs::digest::{SHA256, digest};
use axum::{
    Form,
    extract::{Query, State},
    response::{Html, Redirect},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::{Host, Url};

use super::{
    Issuer,
    oauth::{OAuthError, Parameters, random_text},
};

/// The one client that browsers sign in through. It has no secret, and may return to any loopback
/// address.
pub const SIGN_IN_CLIENT: &str = "demo-console";

const CODE_LIFETIME: Duration = Duration::from_secs(60);
const MAX_CODES: usize = 100;
const TOKEN_SECONDS: u64 = 5 * 60;

struct User {
    id: &'static str,
    title: &'static str,
    description: &'static str,
    roles: &'static [&'static str],
}

const USERS: &[User] = &[
    User {
        id: "synthetic-manager",
        title: "Finance manager",
        description: "Approves or rejects large payments.",
        roles: &["finance-manager"],
    },
    User {
        id: "synthetic-auditor",
        title: "Auditor",
        description: "Reads decisions, budgets, blocks and the policy.",
        roles: &["mcp-pep-auditor"],
    },
    User {
        id: "synthetic-admin",
        title: "Administrator",
        description: "Also resets budgets and blocks agents.",
        roles: &["mcp-pep-admin"],
    },
    User {
        id: "synthetic-clerk",
        title: "Clerk",
        description: "Sees their own requests, and cannot approve them.",
        roles: &[],
    },
];

#[derive(Default)]
pub(super) struct Codes(Mutex<VecDeque<Grant>>);

impl Codes {
    fn add(&self, grant: Grant) {
        let mut grants = self.0.lock();
        grants.push_front(grant);
        grants.truncate(MAX_CODES);
    }

    fn take(&self, code: &str) -> Option<Grant> {
        let mut grants = self.0.lock();
        let at = grants.iter().position(|grant| grant.code == code)?;
        grants.remove(at)
    }
}

struct Grant {
    code: String,
    issued: Instant,
    user: &'static User,
    request: Request,
}

struct Request {
    redirect_uri: String,
    challenge: String,
    nonce: Option<String>,
}

impl Request {
    /// Reads an authorization request, and returns it with the redirect URL that carries its
    /// `state`.
    fn read(parameters: &Parameters) -> Result<(Self, Url), OAuthError> {
        let need = |name, fault| parameters.one(name)?.ok_or(OAuthError::Request(fault));
        if parameters.one("client_id")? != Some(SIGN_IN_CLIENT) {
            return Err(OAuthError::Request("unknown client_id"));
        }
        let response_type = parameters.one("response_type")?;
        let challenge_method = parameters.one("code_challenge_method")?;
        if response_type != Some("code") || challenge_method != Some("S256") {
            return Err(OAuthError::Request(
                "response_type must be code, and code_challenge_method S256",
            ));
        }
        let request = Self {
            redirect_uri: need("redirect_uri", "redirect_uri is required")?.to_owned(),
            challenge: need("code_challenge", "code_challenge is required")?.to_owned(),
            nonce: parameters.one("nonce")?.map(str::to_owned),
        };
        let redirect = Url::parse(&request.redirect_uri).ok().filter(is_loopback);
        let mut redirect =
            redirect.ok_or(OAuthError::Request("redirect_uri must be on loopback"))?;
        let mut query = redirect.query_pairs_mut();
        if let Some(state) = parameters.one("state")? {
            query.append_pair("state", state);
        }
        drop(query);
        Ok((request, redirect))
    }
}

fn is_loopback(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && url.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
}

/// The sign-in page. Its form posts to the same address, so the page repeats nothing of the
/// request.
pub(super) async fn page(
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Html<String>, OAuthError> {
    Request::read(&Parameters(query))?;
    let button = |user: &User| {
        let User {
            id,
            title,
            description,
            ..
        } = user;
        format!(r#"<button name="user" value="{id}"><b>{title}</b> {description}</button>"#)
    };
    let buttons: String = USERS.iter().map(button).collect();
    Ok(Html(
        include_str!("sign_in.html").replace("<!-- users -->", &buttons),
    ))
}

pub(super) async fn pick(
    State(issuer): State<Arc<Issuer>>,
    Query(query): Query<Vec<(String, String)>>,
    Form(form): Form<Vec<(String, String)>>,
) -> Result<Redirect, OAuthError> {
    let (request, mut redirect) = Request::read(&Parameters(query))?;
    let form = Parameters(form);
    let picked = form.one("user")?;
    let user = USERS
        .iter()
        .find(|user| Some(user.id) == picked)
        .ok_or(OAuthError::Request("unknown user"))?;
    let code = random_text()?;
    redirect
        .query_pairs_mut()
        .append_pair("code", &code)
        .append_pair("iss", &issuer.url);
    issuer.codes.add(Grant {
        code,
        issued: Instant::now(),
        user,
        request,
    });
    Ok(Redirect::to(redirect.as_str()))
}

/// Exchanges an authorization code for tokens. Any attempt uses the code up.
pub(super) fn redeem(issuer: &Issuer, parameters: &Parameters) -> Result<Value, OAuthError> {
    if parameters.one("client_id")? != Some(SIGN_IN_CLIENT) {
        return Err(OAuthError::Client);
    }
    let code = parameters.one("code")?.ok_or(OAuthError::Grant)?;
    let Grant {
        issued,
        user,
        request,
        ..
    } = issuer.codes.take(code).ok_or(OAuthError::Grant)?;
    let verifier = parameters.one("code_verifier")?.ok_or(OAuthError::Grant)?;
    if issued.elapsed() > CODE_LIFETIME
        || URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())) != request.challenge
        || parameters.one("redirect_uri")? != Some(&request.redirect_uri)
    {
        return Err(OAuthError::Grant);
    }
    let now = jsonwebtoken::get_current_timestamp();
    let mut claims = json!({
        "iss": issuer.url,
        "aud": SIGN_IN_CLIENT,
        "sub": user.id,
        "roles": user.roles,
        "iat": now,
        "exp": now + TOKEN_SECONDS,
    });
    if let Some((claims, nonce)) = claims.as_object_mut().zip(request.nonce) {
        claims.insert("nonce".into(), nonce.into());
    }
    let id_token = issuer
        .signer
        .sign_id_token(&claims)
        .map_err(|_| OAuthError::Server)?;
    // OAuth requires an access token. This one opens nothing.
    Ok(json!({
        "id_token": id_token,
        "access_token": random_text()?,
        "token_type": "Bearer",
        "expires_in": TOKEN_SECONDS,
    }))
}
