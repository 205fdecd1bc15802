//! A made-up call, decided offline.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mcp_pep_wire::json::{self, Depth, Document, quoted};

use crate::{
    AssumedAnswer, Caller, ClaimNames, Context, Denial, History, Kind, Policy, Selection, Target,
    actor_claim,
};

/// A made-up caller, in the policy's own terms.
#[derive(Clone, Debug, Default)]
pub struct SimulatedCaller {
    pub issuer: Option<String>,
    pub user: Option<String>,
    pub client: Option<String>,
    pub agent: Option<String>,
    /// The agents that delegated to `agent`, nearest first.
    pub delegation: Vec<String>,
    pub workload: Option<String>,
    pub roles: Option<Vec<String>>,
    pub scopes: Vec<String>,
    /// Further claims, each with its value as JSON. They win over the above.
    pub claims: Vec<(String, String)>,
}

impl SimulatedCaller {
    /// The claims of a token for this caller.
    pub fn claims_json(&self) -> String {
        let user = self.user.as_deref().unwrap_or("test-user");
        let client = self.client.as_deref().unwrap_or("test-client");
        let mut claims = BTreeMap::from([
            ("iss", quoted(self.issuer())),
            ("sub", quoted(user)),
            ("client_id", quoted(client)),
        ]);
        if self.agent.is_some() || !self.delegation.is_empty() {
            let mut actors = vec![self.agent.as_deref().unwrap_or(client)];
            actors.extend(self.delegation.iter().map(String::as_str));
            if let Some(act) = actor_claim(actors.into_iter()) {
                claims.insert("act", act);
            }
        }
        if let Some(roles) = &self.roles {
            let roles: Vec<_> = roles.iter().map(|role| quoted(role)).collect();
            claims.insert("roles", format!("[{}]", roles.join(",")));
        }
        if !self.scopes.is_empty() {
            claims.insert("scope", quoted(&self.scopes.join(" ")));
        }
        for (name, json) in &self.claims {
            claims.insert(name, json.clone());
        }
        let members: Vec<_> = claims
            .iter()
            .map(|(name, json)| format!("{}:{json}", quoted(name)))
            .collect();
        format!("{{{}}}", members.join(","))
    }

    fn issuer(&self) -> &str {
        self.issuer.as_deref().unwrap_or("test-issuer")
    }
}

#[derive(Debug)]
pub struct SimulatedCall {
    caller: Caller,
    workload: Option<String>,
    kind: Kind,
    name: String,
    arguments: Document<'static>,
    now: Timestamp,
    /// What the authorizers are assumed to say.
    pub answers: Vec<AssumedAnswer>,
}

impl SimulatedCall {
    pub fn new(
        made_up: &SimulatedCaller,
        kind: Kind,
        name: &str,
        arguments: &str,
        now: Timestamp,
    ) -> Result<Self, String> {
        let claims = parse_object("the claims", &made_up.claims_json())?;
        let caller = Caller::from_claims(made_up.issuer(), claims, &ClaimNames::default())
            .map_err(|fault| fault.to_string())?;
        let arguments = parse_object("the arguments", arguments)?;
        Ok(Self {
            caller,
            workload: made_up.workload.clone(),
            kind,
            name: name.to_owned(),
            arguments,
            now,
            answers: Vec::new(),
        })
    }

    pub(crate) fn context<'a>(&'a self, history: &'a History) -> Context<'a> {
        Context {
            caller: &self.caller,
            workload: self.workload.as_deref(),
            now: self.now,
            history,
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn issuer(&self) -> &str {
        &self.caller.issuer
    }

    pub fn rename(&mut self, name: String) {
        self.name = name;
    }

    /// Fails if the call's URI is refused before any rule is asked.
    pub fn check_target(&self) -> Result<(), Denial> {
        self.with_target(|_| ())
    }

    /// Whether a list under this policy shows the target to the caller.
    pub fn is_listed_by(&self, policy: &Policy) -> bool {
        let context = self.context(History::not_read());
        self.with_target(|target| policy.lists(&context, target)) == Ok(true)
    }

    pub fn has_allow_in(&self, policy: &Policy) -> bool {
        self.with_target(|target| policy.has_allow_for(target)) == Ok(true)
    }

    /// Hands the call's rules to `evaluate`, unless its URI is refused before any rule is asked.
    pub(crate) fn select<T>(
        &self,
        policy: &Policy,
        evaluate: impl FnOnce(&Selection<'_>) -> T,
    ) -> Result<T, Denial> {
        self.with_target(|target| evaluate(&policy.select(target, Some(self.arguments.root()))))
    }

    fn with_target<T>(&self, evaluate: impl FnOnce(Target<'_>) -> T) -> Result<T, Denial> {
        Ok(self.kind.with_target(&self.name, evaluate)?)
    }
}

fn parse_object(what: &str, text: &str) -> Result<Document<'static>, String> {
    match Document::parse(text.as_bytes(), Depth::whole(128)) {
        Ok(document) if document.root().kind() == json::Kind::Object => Ok(document.into_owned()),
        Ok(_) => Err(format!("{what} must be a JSON object")),
        Err(error) => Err(format!("{what} cannot be read: {error}")),
    }
}
