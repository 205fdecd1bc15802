//! Conditions in words, for `explain` and `check --grants`.

use std::fmt;

use mcp_pep_wire::json::quoted;

use super::{Condition, Literal, Operand, Operator, Relation, Root, Test, Value};

/// The explanation of a refusal leaves out a list with more elements than this.
const MAX_LISTED_OPERANDS: usize = 8;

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

/// Whether an operand would reveal the value of a test with this result, as that of a true `eq` does.
/// A bound on a number or a length reveals no value.
fn reveals_value(operator: &Operator, holds: Option<bool>) -> bool {
    match operator {
        Operator::Relate(Relation::NotEqual | Relation::NotIn, Operand::Literal(_)) => {
            holds != Some(true)
        }
        Operator::Relate(
            Relation::Above
            | Relation::AtLeast
            | Relation::Below
            | Relation::AtMost
            | Relation::MaxLength,
            _,
        ) => false,
        // A test can be unknown because one reading of the value matches.
        Operator::Relate(_, Operand::Literal(_)) | Operator::Glob(_) | Operator::Matches(_) => {
            holds != Some(false)
        }
        _ => false,
    }
}

fn has_long_list(operator: &Operator) -> bool {
    match operator {
        Operator::Relate(_, Operand::Literal(Literal::List(items))) => {
            items.len() > MAX_LISTED_OPERANDS
        }
        Operator::Glob(globs) => globs.len() > MAX_LISTED_OPERANDS,
        _ => false,
    }
}

impl Test {
    /// The test in words, for the audit trail. `…` stands for a long list, and for an operand that
    /// would reveal an argument or a claim, given the test's result.
    pub(crate) fn display_for_audit(&self, holds: Option<bool>) -> String {
        let root = self.path.root;
        let is_private = matches!(root, Root::Arguments | Root::Claims);
        let display = |operator: &Operator| {
            let is_hidden =
                has_long_list(operator) || (is_private && reveals_value(operator, holds));
            match operator {
                Operator::Relate(relation, _) if is_hidden => format!("{} …", relation.name()),
                Operator::Glob(_) if is_hidden => "glob …".to_owned(),
                Operator::Matches(_) if is_hidden => "matches …".to_owned(),
                _ => display_operator(root, operator),
            }
        };
        self.with_operators(display)
    }

    /// The path and its operators, without the modifiers.
    fn with_operators(&self, display: impl Fn(&Operator) -> String) -> String {
        let quantifier = if self.any {
            "any "
        } else if self.path.has_each() {
            "all "
        } else {
            ""
        };
        let operators: Vec<_> = self.operators.iter().map(display).collect();
        format!(
            "{quantifier}{} {}",
            self.path.as_str(),
            operators.join(", ")
        )
    }
}

impl fmt::Display for Test {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = self.path.root;
        out.write_str(&self.with_operators(|operator| display_operator(root, operator)))?;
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
