//! The caller, read from a token's claims.

use std::sync::Arc;

use mcp_pep_wire::json::{Document, Kind, ObjectWriter, Value};

use crate::ScopeSet;

/// The claims that may hold a name to show, best first.
const NAME_CLAIMS: [&str; 3] = ["name", "preferred_username", "email"];

/// Who is calling, as a verified token tells it.
#[derive(Clone, Debug)]
pub struct Caller {
    pub issuer: Arc<str>,
    pub user: String,
    pub client: Option<String>,
    pub agent: Option<String>,
    /// The agents that delegated to `agent`, nearest first: the nested `act` claims.
    pub delegation: Vec<String>,
    /// The caller's roles. `None` if the token does not say, which is not the same as having none.
    pub roles: Option<Vec<String>>,
    /// Whether the token has more roles than it lists. No rule may then assume that a role is
    /// absent.
    pub(crate) omits_roles: bool,
    pub scopes: Vec<String>,
    pub(crate) grants: Arc<ScopeSet>,
    pub claims: Document<'static>,
}

/// The keys that lead to one claim.
pub type ClaimPath = Vec<String>;

/// Where an issuer puts each part of a caller. Of several paths, the first one present counts;
/// roles and scopes are gathered from all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimNames {
    pub user: Vec<ClaimPath>,
    pub client: Vec<ClaimPath>,
    pub agent: Vec<ClaimPath>,
    pub roles: Vec<ClaimPath>,
    pub scopes: Vec<ClaimPath>,
    /// What the issuer writes before each of this server's scopes.
    pub scope_prefix: String,
}

impl Default for ClaimNames {
    fn default() -> Self {
        let paths = |paths: &[&str]| {
            paths
                .iter()
                .map(|path| path.split('.').map(str::to_owned).collect())
                .collect()
        };
        Self {
            user: paths(&["sub"]),
            client: paths(&["client_id", "azp", "cid", "appid"]),
            agent: paths(&["act.sub"]),
            roles: paths(&["roles"]),
            scopes: paths(&["scope", "scp"]),
            scope_prefix: String::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadClaims {
    #[error("the token names no user in `{0}`")]
    NoUser(String),
    #[error("the claim `{0}` has the wrong type")]
    WrongType(String),
}

impl Caller {
    /// Whether the token is an agent's, acting for its user, rather than the user's own.
    pub fn acts_through_agent(&self) -> bool {
        self.agent != self.client || self.claims.root().get("act").is_some()
    }

    /// The user's name for people to read, if the token has one besides `user`. Users can often
    /// change it, so no decision may depend on it.
    pub fn display_name(&self) -> Option<String> {
        let name = NAME_CLAIMS
            .into_iter()
            .filter_map(|claim| self.claims.root().get(claim)?.text())
            .find(|name| !name.trim().is_empty())?;
        (name != self.user).then(|| name.into_owned())
    }

    /// Shares the issuer and scopes with `other` where they are equal. Most callers have the same
    /// ones, and a single copy stays in the processor's cache.
    pub fn share_with(&mut self, other: &Self) {
        if self.issuer == other.issuer {
            self.issuer = other.issuer.clone();
        }
        if self.grants == other.grants {
            self.grants = other.grants.clone();
        }
    }

    pub fn from_claims(
        issuer: &str,
        claims: Document<'static>,
        names: &ClaimNames,
    ) -> Result<Self, BadClaims> {
        let root = claims.root();
        let Some(user) = identifier(root, &names.user)? else {
            let path = names.user.first().map(|path| path.join("."));
            return Err(BadClaims::NoUser(path.unwrap_or_default()));
        };
        let client = identifier(root, &names.client)?;
        let mut delegation = actors(root)?;
        let actor = (!delegation.is_empty()).then(|| delegation.remove(0));
        let agent = identifier(root, &names.agent)?
            .or(actor)
            .or_else(|| client.clone());
        // A partial list of roles counts as no list, since a deny could be about a missing one.
        let mut role_claims = names.roles.iter().filter_map(|path| path.first());
        let omits_roles = role_claims.any(|name| is_omitted(root, name));
        let roles = claim_strings(root, &names.roles)?.filter(|_| !omits_roles);
        let scopes = scopes(root, names)?;
        let grants = Arc::new(scopes.iter().map(String::as_str).collect());
        Ok(Self {
            issuer: issuer.into(),
            user,
            client,
            agent,
            delegation,
            roles,
            omits_roles,
            scopes,
            grants,
            claims,
        })
    }
}

/// Whether the token says that it omits the claim. Entra leaves out a list that is too long, and
/// names it in `_claim_names`.
pub(crate) fn is_omitted(claims: Value<'_>, name: &str) -> bool {
    claims.at(&["_claim_names", name]).is_some()
}

/// The names in the nested `act` claims, the current actor first.
fn actors(root: Value<'_>) -> Result<Vec<String>, BadClaims> {
    let mut names = Vec::new();
    let mut claims = root;
    while let Some(actor) = claims.get("act")
        && actor.kind() != Kind::Null
    {
        let text = |key| actor.get(key)?.text();
        match text("sub").or_else(|| text("client_id")) {
            Some(name) if !name.is_empty() => names.push(name.into_owned()),
            // An actor that cannot be read must not pass for its client, who may be allowed more.
            _ => return Err(BadClaims::WrongType("act".into())),
        }
        claims = actor;
    }
    Ok(names)
}

/// The scopes in all of the scope claims, without the issuer's prefix.
fn scopes(root: Value<'_>, names: &ClaimNames) -> Result<Vec<String>, BadClaims> {
    let mut scopes = Vec::new();
    for (path, value) in present(root, &names.scopes) {
        if value.kind() == Kind::Object {
            return Err(BadClaims::WrongType(path.join(".")));
        }
        for text in claim_strings(root, std::slice::from_ref(path))?.unwrap_or_default() {
            // A list may be one of roles or groups, where `not admin` must not give `admin`.
            if value.kind() == Kind::Array && text.contains(char::is_whitespace) {
                continue;
            }
            for scope in text.split_ascii_whitespace() {
                let scope = scope.strip_prefix(&names.scope_prefix).unwrap_or(scope);
                scopes.push(scope.to_owned());
            }
        }
    }
    Ok(scopes)
}

/// Each of `paths` that leads to a value other than null, with that value.
fn present<'a>(
    root: Value<'a>,
    paths: &'a [ClaimPath],
) -> impl Iterator<Item = (&'a ClaimPath, Value<'a>)> {
    paths.iter().filter_map(move |path| {
        let value = root.at(path)?;
        (value.kind() != Kind::Null).then_some((path, value))
    })
}

/// The first of these claims that is present and not empty. It must be a string.
fn identifier(root: Value<'_>, paths: &[ClaimPath]) -> Result<Option<String>, BadClaims> {
    let Some((path, value)) = present(root, paths).find(|(_, value)| value.raw() != r#""""#) else {
        return Ok(None);
    };
    let text = value
        .text()
        .ok_or_else(|| BadClaims::WrongType(path.join(".")))?;
    Ok(Some(text.into_owned()))
}

/// The texts in a string, a list of strings, or an object's keys (as Zitadel sends roles).
fn claim_strings(root: Value<'_>, paths: &[ClaimPath]) -> Result<Option<Vec<String>>, BadClaims> {
    let mut found: Option<Vec<String>> = None;
    for (path, value) in present(root, paths) {
        let texts: Option<Vec<_>> = match value.kind() {
            Kind::Array => value.elements().map(Value::text).collect(),
            Kind::Object => {
                let enabled = value
                    .members()
                    .filter(|(_, value)| !matches!(value.raw(), "false" | "null"));
                Some(enabled.map(|(key, _)| key).collect())
            }
            _ => value.text().map(|text| vec![text]),
        };
        let texts = texts.ok_or_else(|| BadClaims::WrongType(path.join(".")))?;
        found
            .get_or_insert_default()
            .extend(texts.into_iter().map(String::from));
    }
    Ok(found)
}

/// The JSON of an `act` claim (RFC 8693, section 4.1). The current actor comes first in `actors`,
/// and each earlier one is nested in the one before it.
pub fn actor_claim<'a>(actors: impl DoubleEndedIterator<Item = &'a str>) -> Option<String> {
    let mut claim: Option<String> = None;
    for name in actors.rev() {
        let mut actor = ObjectWriter::default();
        actor.text("sub", name);
        if let Some(earlier) = &claim {
            actor.json("act", earlier);
        }
        claim = Some(actor.finish());
    }
    claim
}
