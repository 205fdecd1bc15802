//! A real call that is kept as text, so that it can be decided again while it waits for approval.

use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_wire::json::{Depth, Document, ObjectWriter, Value};

use crate::{Caller, Context, Denial, History, Kind, Obligations, Policy, Target};

const FORMAT: u32 = 1;

/// The caller and the target of a call. Its arguments are kept apart, since they may be long.
pub struct SavedCall {
    pub caller: Caller,
    workload: Option<String>,
    kind: Kind,
    name: String,
}

impl SavedCall {
    /// Returns the text that [`Self::parse`] reads. It has all of the token's claims.
    pub fn text(context: &Context<'_>, target: Target<'_>) -> String {
        let caller = context.caller;
        let mut saved = ObjectWriter::default();
        saved
            .number("format", FORMAT)
            .text("kind", target.kind().key())
            .text("name", target.name())
            .optional_text("workload", context.workload)
            .text("issuer", &caller.issuer)
            .text("user", &caller.user)
            .optional_text("client", caller.client.as_deref())
            .optional_text("agent", caller.agent.as_deref())
            .texts("delegation", &caller.delegation)
            .texts("scopes", &caller.scopes)
            .flag("omits_roles", caller.omits_roles)
            .json("claims", caller.claims.root().raw());
        if let Some(roles) = &caller.roles {
            saved.texts("roles", roles);
        }
        saved.finish()
    }

    /// Returns `None` for a damaged text, or one of another format.
    pub fn parse(text: &str) -> Option<Self> {
        let document = parse_json(text)?;
        let saved = document.root();
        if saved.get("format")?.raw().parse() != Ok(FORMAT) {
            return None;
        }
        let text = |key| saved.get(key)?.text().map(String::from);
        let texts = |key| saved.get(key).map(strings);
        let scopes = texts("scopes")?;
        let caller = Caller {
            issuer: text("issuer")?.into(),
            user: text("user")?,
            client: text("client"),
            agent: text("agent"),
            delegation: texts("delegation")?,
            roles: texts("roles"),
            omits_roles: saved.get("omits_roles")?.raw() == "true",
            grants: Arc::new(scopes.iter().map(String::as_str).collect()),
            scopes,
            claims: parse_json(saved.get("claims")?.raw())?.into_owned(),
        };
        let kind = text("kind")?;
        Some(Self {
            caller,
            workload: text("workload"),
            kind: Kind::ALL.into_iter().find(|known| known.key() == kind)?,
            name: text("name")?,
        })
    }

    /// Decides the call as if it came at `now`. The caller's history is not saved, so each test of
    /// it counts in the caller's favour.
    pub fn decide(
        &self,
        policy: &Policy,
        arguments: &str,
        now: Timestamp,
    ) -> Result<Obligations, Denial> {
        let context = Context {
            caller: &self.caller,
            workload: self.workload.as_deref(),
            now,
            history: History::deferred(),
        };
        let arguments = parse_json(arguments);
        self.kind.with_target(&self.name, |target| {
            let selection = policy.select(target, arguments.as_ref().map(Document::root));
            Ok(selection.decide(&context)?.obligations)
        })?
    }
}

fn parse_json(text: &str) -> Option<Document<'_>> {
    Document::parse(text.as_bytes(), Depth::whole(Depth::MAX)).ok()
}

fn strings(list: Value<'_>) -> Vec<String> {
    let texts = list.elements().filter_map(Value::text);
    texts.map(String::from).collect()
}
