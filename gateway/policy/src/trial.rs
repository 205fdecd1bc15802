//! A made-up call, decided offline.

use jiff::Timestamp;
use mcp_pep_wire::json::{Depth, Document, quoted};

use crate::{Caller, ClaimNames, Context, Denial, Kind, Policy, Selection, Target, Uri};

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
        let text = |value: &Option<String>, default: &str| {
            Some(quoted(value.as_deref().unwrap_or(default)))
        };
        let client = self.client.as_deref().unwrap_or("test-client");
        let agent = self
            .agent
            .as_deref()
            .or(self.delegation.first().map(|_| client));
        let actors = agent
            .into_iter()
            .chain(self.delegation.iter().map(String::as_str));
        let roles = self.roles.as_ref().map(|roles| {
            format!(
                "[{}]",
                roles
                    .iter()
                    .map(|role| quoted(role))
                    .collect::<Vec<_>>()
                    .join(",")
            )
        });
        let default = [
            ("iss", text(&self.issuer, "test-issuer")),
            ("sub", text(&self.user, "test-user")),
            ("client_id", Some(quoted(client))),
            ("act", crate::actor_claim(actors)),
            ("roles", roles),
            (
                "scope",
                (!self.scopes.is_empty()).then(|| quoted(&self.scopes.join(" "))),
            ),
        ];
        let default = default
            .into_iter()
            .filter_map(|(name, json)| Some((name.to_owned(), json?)));
        let all: std::collections::BTreeMap<_, _> =
            default.chain(self.claims.iter().cloned()).collect();
        format!(
            "{{{}}}",
            all.iter()
                .map(|(name, json)| format!("{}:{json}", quoted(name)))
                .collect::<Vec<_>>()
                .join(",")
        )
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
}

impl SimulatedCall {
    pub fn new(
        persona: &SimulatedCaller,
        kind: Kind,
        name: &str,
        arguments: &str,
        now: Timestamp,
    ) -> Result<Self, String> {
        let parse = |what, json: &str| match Document::parse(json.as_bytes(), Depth::whole(128)) {
            Ok(document) if document.root().kind() == mcp_pep_wire::json::Kind::Object => {
                Ok(document.into_owned())
            }
            Ok(_) => Err(format!("{what} must be a JSON object")),
            Err(error) => Err(format!("{what} cannot be read: {error}")),
        };
        let issuer = persona.issuer.as_deref().unwrap_or("test-issuer");
        let caller = Caller::from_claims(
            issuer,
            parse("the claims", &persona.claims_json())?,
            &ClaimNames::default(),
        );
        let (caller, arguments) = (
            caller.map_err(|fault| fault.to_string())?,
            parse("the arguments", arguments)?,
        );
        Ok(Self {
            caller,
            workload: persona.workload.clone(),
            kind,
            name: name.to_owned(),
            arguments,
            now,
        })
    }

    /// Hands the call's rules to `judge`, unless its URI is refused before any rule is asked.
    pub fn run<T>(
        &self,
        policy: &Policy,
        evaluate: impl FnOnce(&Selection<'_>, &Context<'_>) -> T,
    ) -> Result<T, Denial> {
        let uri;
        let target = match self.kind {
            Kind::Tool => Target::Tool(&self.name),
            Kind::Prompt => Target::Prompt(&self.name),
            Kind::Method => Target::Method(&self.name),
            Kind::Resource => {
                uri = Uri::parse(&self.name)?;
                Target::Resource(&uri)
            }
        };
        let context = Context {
            caller: &self.caller,
            workload: self.workload.as_deref(),
            now: self.now,
        };
        Ok(evaluate(
            &policy.select(target, Some(self.arguments.root())),
            &context,
        ))
    }
}
