//! The few members of a line that a report reads. They borrow from the line, and the rest of it is
//! only checked for syntax.

use std::borrow::Cow;

use mcp_pep_policy::Kind;
use mcp_pep_wire::json::{self, Depth, Document, Value, scan_members};

use crate::reader::StoredRecord;
use crate::record::{
    ApprovalSummary, CallerFields, Decision, Members, NearestRule, Observation, ServerFields,
    Summary, Text, Verdict, key_of,
};

/// `nearest` is a list of objects that each hold a list of texts.
const MAX_NEAREST_DEPTH: usize = 8;

/// A member that is absent is empty here.
#[derive(Default)]
pub(super) struct Line<'a> {
    pub(super) version: u64,
    pub(super) time: Cow<'a, str>,
    pub(super) record_type: Cow<'a, str>,
    pub(super) server: Cow<'a, str>,
    pub(super) issuer: Cow<'a, str>,
    pub(super) user: Cow<'a, str>,
    pub(super) agent: Cow<'a, str>,
    pub(super) reason: Cow<'a, str>,
    pub(super) rule: Cow<'a, str>,
    decision: Cow<'a, str>,
    cause: Cow<'a, str>,
    method: Cow<'a, str>,
    tool: Option<Cow<'a, str>>,
    prompt: Option<Cow<'a, str>>,
    resource: Option<Cow<'a, str>>,
    /// These members are kept as JSON, since few records have them.
    observed: Option<&'a str>,
    approval: Option<&'a str>,
    nearest: Option<&'a str>,
}

/// The members of an [`Observation`] that a report reads.
#[derive(Default)]
pub(super) struct Observed<'a> {
    pub(super) decision: Cow<'a, str>,
    pub(super) rule: Cow<'a, str>,
    pub(super) granted_by: Cow<'a, str>,
}

fn text(value: Value<'_>) -> Cow<'_, str> {
    value.text().unwrap_or_default()
}

impl<'a> Line<'a> {
    pub(super) fn read(&mut self, bytes: &'a [u8]) -> Result<(), json::Error> {
        scan_members(bytes, |key, value| match key {
            "v" => self.version = value.raw().parse().unwrap_or_default(),
            "time" => self.time = text(value),
            "type" => self.record_type = text(value),
            _ if key == key_of!(ServerFields, server) => self.server = text(value),
            _ if key == key_of!(CallerFields, issuer) => self.issuer = text(value),
            _ if key == key_of!(CallerFields, user) => self.user = text(value),
            _ if key == key_of!(CallerFields, agent) => self.agent = text(value),
            _ if key == key_of!(Decision, reason) => self.reason = text(value),
            _ if key == key_of!(Decision, rule) => self.rule = text(value),
            _ if key == key_of!(Decision, decision) => self.decision = text(value),
            _ if key == key_of!(Decision, cause) => self.cause = text(value),
            _ if key == key_of!(Decision, method) => self.method = text(value),
            _ if key == key_of!(Decision, tool) => self.tool = value.text(),
            _ if key == key_of!(Decision, prompt) => self.prompt = value.text(),
            _ if key == key_of!(Decision, resource) => self.resource = value.text(),
            _ if key == key_of!(Decision, observed) => self.observed = Some(value.raw()),
            _ if key == key_of!(Decision, approval) => self.approval = Some(value.raw()),
            _ if key == key_of!(Decision, nearest) => self.nearest = Some(value.raw()),
            _ => {}
        })
    }

    pub(super) fn is_allowed(&self) -> bool {
        self.decision == Verdict::Allow.name()
    }

    /// A refused token's own cause, as summaries count it, or else the refusal's reason.
    pub(super) fn cause(&self) -> &str {
        if self.cause.is_empty() {
            &self.reason
        } else {
            &self.cause
        }
    }

    /// Returns `None` for a handshake, a list, and whatever else uses nothing that a rule grants.
    pub(super) fn target(&self) -> Option<(Kind, &str)> {
        if let Some(tool) = &self.tool {
            Some((Kind::Tool, tool))
        } else if let Some(prompt) = &self.prompt {
            Some((Kind::Prompt, prompt))
        } else if let Some(resource) = &self.resource {
            Some((Kind::Resource, resource))
        } else {
            Decision::is_extension(&self.method).then_some((Kind::Method, &self.method))
        }
    }

    pub(super) fn observed(&self) -> Option<Observed<'a>> {
        let mut observed = Observed::default();
        let scanned = scan_members(self.observed?.as_bytes(), |key, value| {
            if key == key_of!(Observation, decision) {
                observed.decision = text(value);
            } else if key == key_of!(Observation, rule) {
                observed.rule = text(value);
            } else if key == key_of!(Observation, granted_by) {
                observed.granted_by = text(value);
            }
        });
        scanned.ok().map(|()| observed)
    }

    /// Returns the allows whose conditions or scopes a refused call did not meet. There are none if
    /// another rule refused the call, since a wider allow would not have helped.
    pub(super) fn unmet_allows(&self) -> Vec<Text> {
        let Some(json) = self.nearest else {
            return Vec::new();
        };
        let Ok(list) = Document::parse(json.as_bytes(), Depth::whole(MAX_NEAREST_DEPTH)) else {
            return Vec::new();
        };
        let mut allows = Vec::new();
        for nearest in list.root().elements().map(NearestRule::from_object) {
            if nearest.effect != "allow" {
                return Vec::new();
            }
            allows.push(nearest.rule);
        }
        allows
    }

    pub(super) fn approval_rules(&self) -> Vec<Text> {
        match self.approval {
            Some(json) => parse::<ApprovalSummary>(json.as_bytes()).rules,
            None => Vec::new(),
        }
    }
}

impl Observed<'_> {
    /// Whether enforcing would have refused the call, or held it for an approver or an authorizer.
    pub(super) fn is_stopped(&self) -> bool {
        self.decision != Verdict::Allow.name()
    }
}

pub(super) fn summary(line: &[u8]) -> Summary {
    parse(line)
}

fn parse<T: Members>(json: &[u8]) -> T {
    let parsed = StoredRecord::parse(json);
    parsed.map_or_else(T::default, |parsed| T::from_object(parsed.root()))
}
