//! Conditions in words, for `explain` and `check --grants`.

use std::fmt;

use mcp_pep_wire::json::quoted;

use super::{Condition, Literal, Operand, Operator, Relation, Root, Test, Value};

/// A value as a policy would write it.
pub(crate) fn display_value(root: Root, value: &Value<'_>) -> String {
    match value {
        Value::Text(text) => quoted(text),
        Value::List(_) => {
            format!(
                "[{}]",
                value
                    .each()
                    .map(|item| display_value(root, &item))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Value::Number(minutes) if root == Root::Time => {
            let minutes: u32 = minutes.to_string().parse().unwrap_or_default();
            format!("{:02}:{:02}", minutes / 60, minutes % 60)
        }
        _ => value.clone().canonical_text().into_owned(),
    }
}

impl fmt::Display for Test {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constant = |literal: &Literal| display_value(self.path.root, &literal.value());
        let operator = |operator: &Operator| match operator {
            Operator::Exists(should) => if *should { "exists" } else { "is absent" }.to_owned(),
            Operator::Matches(regex) => {
                let anchored = regex.as_str();
                format!(
                    "matches {}",
                    anchored
                        .strip_prefix(r"\A(?:")
                        .and_then(|rest| rest.strip_suffix(r")\z"))
                        .unwrap_or(anchored)
                )
            }
            Operator::Relate(relation, operand) => {
                let name = Relation::NAMED
                    .iter()
                    .find(|(_, named)| named == relation)
                    .map(|(name, _)| *name)
                    .unwrap_or_default();
                match operand {
                    Operand::Literal(literal) => format!("{name} {}", constant(literal)),
                    Operand::Ref(path) => format!("{name} {}", path.as_str()),
                }
            }
        };
        let quantifier = if self.any {
            "any "
        } else if self.path.has_each() {
            "all "
        } else {
            ""
        };
        write!(
            out,
            "{quantifier}{} {}",
            self.path.as_str(),
            self.operators
                .iter()
                .map(operator)
                .collect::<Vec<_>>()
                .join(", ")
        )?;
        self.default
            .iter()
            .try_for_each(|default| write!(out, " (default {})", constant(default)))?;
        let notes = [
            (self.optional, "optional"),
            (self.as_number, "as a number"),
            (self.ignore_case, "in any case"),
        ];
        notes
            .iter()
            .filter(|(applies, _)| *applies)
            .try_for_each(|(_, note)| write!(out, " ({note})"))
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
        }
    }
}
