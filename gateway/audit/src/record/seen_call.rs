//! A decision's record, read back as the calls that a policy can be learned from.

use mcp_pep_common::text::is_truncated;
use mcp_pep_policy::learn::{LeftOut, SeenCall, SeenCaller, SeenValue};
use mcp_pep_policy::{ArgumentType, Kind};
use mcp_pep_wire::Method;

use super::{Decision, Observation, Text};

/// What a record has as its `method` where the request had no JSON-RPC method.
const OTHER_METHODS: [&str; 6] = ["", "GET", "DELETE", "HEAD", "unknown", "reply"];

/// A call, or why it cannot be learned and a name for it.
type Seen<'a> = Result<SeenCall<'a>, (LeftOut, &'a str)>;

impl Decision {
    /// Whether a record's `method` is that of an extension.
    pub(crate) fn is_extension(method: &str) -> bool {
        Method::named(method) == Method::Extension && !OTHER_METHODS.contains(&method)
    }

    /// One call for each target of a record with `observed`. Only a subscription has several.
    pub fn seen_calls(&self) -> Vec<Seen<'_>> {
        let (Some(observed), Some(caller)) = (&self.observed, &self.caller.0) else {
            return Vec::new();
        };
        let targets = self.targets(observed);
        if targets.is_empty() {
            return vec![Err((LeftOut::NotRecorded, &self.method))];
        }
        let mut calls = Vec::new();
        for (kind, target) in targets {
            if is_truncated(target) || (kind == Kind::Resource && target.is_empty()) {
                calls.push(Err((LeftOut::NotRecorded, self.method.as_str())));
                continue;
            }
            let roles = observed.roles.iter().flatten();
            calls.push(Ok(SeenCall {
                caller: SeenCaller {
                    issuer: &caller.issuer,
                    user: &caller.user,
                    agent: caller.agent.as_deref(),
                    roles: roles.map(Text::as_str).collect(),
                },
                kind,
                target,
                arguments: self.revealed_arguments(observed),
            }));
        }
        calls
    }

    fn targets<'a>(&'a self, observed: &'a Observation) -> Vec<(Kind, &'a str)> {
        if let Some(tool) = &self.tool {
            vec![(Kind::Tool, tool)]
        } else if let Some(prompt) = &self.prompt {
            vec![(Kind::Prompt, prompt)]
        } else if let Some(patterns) = &observed.resources {
            let patterns = patterns.iter().map(Text::as_str);
            patterns.map(|pattern| (Kind::Resource, pattern)).collect()
        } else if Self::is_extension(&self.method) {
            vec![(Kind::Method, &self.method)]
        } else {
            Vec::new()
        }
    }

    fn revealed_arguments<'a>(
        &'a self,
        observed: &'a Observation,
    ) -> Option<Vec<(&'a str, SeenValue<'a>)>> {
        if Method::named(&self.method) == Method::Complete {
            return None;
        }
        let types = observed.types.iter().flat_map(|types| &types.0);
        let arguments = types.map(|(path, name)| (path.as_str(), self.revealed(path, name)));
        Some(arguments.collect())
    }

    fn revealed(&self, path: &str, type_name: &str) -> SeenValue<'_> {
        let mut values = self.values.iter().flatten();
        // A clear text that was cut also has a pseudonym.
        let whole = values.find(|value| value.name == path && value.pseudonym.is_none());
        let clear = whole.and_then(|value| value.clear.as_deref());
        match (ArgumentType::named(type_name), clear) {
            (Some(ArgumentType::Absent), _) => SeenValue::Absent,
            (Some(ArgumentType::String), Some(text)) => SeenValue::String(text),
            (Some(ArgumentType::Number), Some(digits)) => SeenValue::Number(digits),
            (Some(ArgumentType::Boolean), Some(word)) => SeenValue::Boolean(word == "true"),
            _ => SeenValue::Other,
        }
    }
}
