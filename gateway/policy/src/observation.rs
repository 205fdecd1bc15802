//! What the record of an observed call must keep, so that a policy can be learned from it.

use crate::condition::{Arguments, Environment, Lookup, Value};
use crate::target::Pattern;
use crate::{Context, Exposure, Kind, Path, Selection, Target};

/// The name of the allow that stands in for a server's own rules in `mode: observe`.
pub const OBSERVE_RULE: &str = "mode: observe";

/// The type of a revealed argument. Its recorded text does not tell `5` from `"5"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentType {
    Absent,
    String,
    Number,
    Boolean,
    /// A list, an object, or a value that servers could read in different ways.
    Other,
}

impl ArgumentType {
    const ALL: [Self; 5] = [
        Self::Absent,
        Self::String,
        Self::Number,
        Self::Boolean,
        Self::Other,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::String => "string",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Other => "other",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }
}

impl Selection<'_> {
    /// The type of each argument that `audit` reveals and whose path is made of keys alone.
    pub fn revealed_types(&self, context: &Context<'_>) -> Vec<(&str, ArgumentType)> {
        if self.target.kind() == Kind::Resource {
            return Vec::new();
        }
        let arguments = Arguments::Json(self.arguments);
        let env = Environment::new(context, &arguments);
        let mut paths: Vec<&Path> = Vec::new();
        for (path, _) in &self.policy.exposures {
            let is_revealed = self.policy.exposure_of(path) == Some(Exposure::Clear);
            if is_revealed && path.argument_keys().is_some() && !paths.contains(&path) {
                paths.push(path);
            }
        }
        let type_at = |path: &Path| match path.find(&env) {
            Lookup::Absent => ArgumentType::Absent,
            Lookup::Value(Value::Text(_)) => ArgumentType::String,
            Lookup::Value(Value::Number(_)) => ArgumentType::Number,
            Lookup::Value(Value::Bool(_)) => ArgumentType::Boolean,
            _ => ArgumentType::Other,
        };
        let types = paths.into_iter().map(|path| (path.as_str(), type_at(path)));
        types.collect()
    }

    /// A pattern that would allow the resource and tells nothing of its URI but the scheme: that of
    /// an allow, or else one for the whole scheme.
    pub fn pattern_to_allow(&self) -> Option<String> {
        let Target::Resource(uri) = self.target else {
            return None;
        };
        let allows = self.matches.iter().filter(|found| found.rule.grants());
        let patterns = allows.map(|found| found.pattern);
        if let Some(longest) = patterns.max_by_key(|pattern| pattern.text.len()) {
            return Some(longest.text.clone());
        }
        let scheme = uri.scheme()?;
        let candidates = [format!("{scheme}://*"), format!("{scheme}:*")];
        candidates.into_iter().find(|text| {
            Pattern::parse(Kind::Resource, text)
                .is_ok_and(|pattern| pattern.matches(uri.as_str(), false).is_some())
        })
    }
}
