//! Conditions in words, for `explain` and `check --grants`.

use std::fmt;

use mcp_pep_wire::json::quoted;

use super::{Condition, Operand, Operator, Root, Test, Value};

/// A value as a policy would write it.
pub(crate) fn display_value(root: Root, value: &Value<'_>) -> String {
    match value {
        Value::Text(text) => quoted(text),
        Value::List(_) => {
            let items: Vec<_> = value
                .each()
                .map(|item| display_value(root, &item))
                .collect();
            format!("[{}]", items.join(", "))
        }
        Value::Number(minutes) if root == Root::Time => {
            let minutes: u32 = minutes.to_string().parse().unwrap_or_default();
            format!("{:02}:{:02}", minutes / 60, minutes % 60)
        }
        _ => value.clone().canonical_text().into_owned(),
    }
}

fn display_operator(root: Root, operator: &Operator) -> String {
    match operator {
        Operator::Exists(true) => "exists".to_owned(),
        Operator::Exists(false) => "is absent".to_owned(),
        Operator::Known(set) => format!("known {set}"),
        Operator::Finds(matchers) => {
            let names: Vec<_> = matchers.iter().map(|matcher| matcher.name()).collect();
            format!("finds {}", names.join(" or "))
        }
        Operator::Sql(limits) => limits.to_string(),
        Operator::Glob(globs) => {
            let patterns: Vec<_> = globs.iter().map(|glob| quoted(&glob.text)).collect();
            format!("glob [{}]", patterns.join(", "))
        }
        Operator::Matches(regex) => {
            let anchored = regex.as_str();
            let written = anchored
                .strip_prefix(r"\A(?:")
                .and_then(|rest| rest.strip_suffix(r")\z"));
            format!("matches {}", written.unwrap_or(anchored))
        }
        Operator::Relate(relation, Operand::Literal(literal)) => {
            format!(
                "{} {}",
                relation.name(),
                display_value(root, &literal.value())
            )
        }
        Operator::Relate(relation, Operand::Ref(path)) => {
            format!("{} {}", relation.name(), path.as_str())
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = self.path.root;
        if self.any {
            out.write_str("any ")?;
        } else if self.path.has_each() {
            out.write_str("all ")?;
        }
        let operators: Vec<_> = self
            .operators
            .iter()
            .map(|operator| display_operator(root, operator))
            .collect();
        write!(out, "{} {}", self.path.as_str(), operators.join(", "))?;
        if let Some(default) = &self.default {
            write!(out, " (default {})", display_value(root, &default.value()))?;
        }
        if self.optional {
            out.write_str(" (optional)")?;
        }
        if let Some(value) = self.if_empty {
            write!(out, " ({value} if empty)")?;
        }
        if self.as_number {
            out.write_str(" (as a number)")?;
        }
        if self.ignore_case {
            out.write_str(" (in any case)")?;
        }
        Ok(())
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |parts: &[Self], word| {
            parts
                .iter()
                .map(Self::to_string)
                .collect::<Vec<_>>()
                .join(word)
        };
        match self {
            Self::AllOf(parts) => out.write_str(&joined(parts, " and ")),
            Self::AnyOf(parts) => write!(out, "({})", joined(parts, " or ")),
            Self::Not(part) => write!(out, "not ({part})"),
            Self::Test(test) => test.fmt(out),
            Self::OnlyArguments(only) => only.fmt(out),
        }
    }
}
