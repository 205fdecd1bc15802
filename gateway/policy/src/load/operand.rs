//! What a condition compares with: a `ref`, or a value in the type that its operator needs.

use std::mem::discriminant;

use mcp_pep_wire::Decimal;

use crate::Path;
use crate::condition::{
    HostPattern, Literal, Operand, Relation, Root, Test, WEEKDAYS, absolute_segments,
};
use crate::keys;
use crate::yaml::{Node, Problem};

keys! {
    pub(super) REF_KEYS {
        ref (required): Text, "The path of the value to compare with, such as claims.patient.";
    }
}

pub(super) fn reference(node: &Node<'_>) -> Result<Operand, Problem> {
    let target = node.fields(&REF_KEYS)?.need("ref")?;
    let path = Path::read(target)?;
    if path.has_each() {
        Err(target.problem("a `ref` points at one value, so it has no `[*]`"))
    } else {
        Ok(Operand::Ref(path))
    }
}

/// A constant operand, in the type that `relation` needs.
pub(super) fn constant(
    test: &Test,
    relation: Relation,
    node: &Node<'_>,
) -> Result<Literal, Problem> {
    match relation {
        Relation::Equal | Relation::NotEqual => single_value(test, node),
        Relation::Contains => literal(test, node),
        Relation::In | Relation::NotIn => list_of_one_type(test, node),
        Relation::Above | Relation::AtLeast | Relation::Below | Relation::AtMost => {
            if test.path.root == Root::Time {
                minutes(node)
            } else {
                number(node)
            }
        }
        Relation::MaxLength => length(node),
        Relation::Prefix | Relation::Suffix => texts(node, |text| !text.is_empty(), "some text"),
        Relation::Under => {
            let is_folder = |text: &str| absolute_segments(text).is_some() && !text.contains('*');
            texts(node, is_folder, "an absolute folder, such as /srv/data")
        }
        Relation::HostIn => {
            let is_host = |text: &str| HostPattern::parse(text).is_some();
            texts(
                node,
                is_host,
                "a host, such as example.com, *.example.com or example.com:443",
            )
        }
    }
}

fn single_value(test: &Test, node: &Node<'_>) -> Result<Literal, Problem> {
    if node.is_list() {
        return Err(node
            .problem("expected one value, found a list")
            .hint("for several, use `in` or `not_in`"));
    }
    if node.text().is_err() {
        return Err(node
            .problem("expected a value, found nothing")
            .hint("to test for null, use `exists`"));
    }
    literal(test, node)
}

fn list_of_one_type(test: &Test, node: &Node<'_>) -> Result<Literal, Problem> {
    let items = node.each(|item| literal(test, item))?;
    let first_type = items.first().map(discriminant);
    if items
        .iter()
        .any(|item| Some(discriminant(item)) != first_type)
    {
        return Err(node
            .problem("this list mixes types")
            .hint("put quotes around each item that is text"));
    }
    Ok(Literal::List(items))
}

fn number(node: &Node<'_>) -> Result<Literal, Problem> {
    reject_bare_path(node)?;
    Ok(Literal::Number(node.number()?))
}

fn length(node: &Node<'_>) -> Result<Literal, Problem> {
    if let Ok(length) = node.number()
        && length.to_string().contains(['-', '.'])
    {
        return Err(node.problem("a length is a whole number, zero or more"));
    }
    number(node)
}

fn texts(node: &Node<'_>, is_valid: fn(&str) -> bool, expected: &str) -> Result<Literal, Problem> {
    let items = node.each(|item| {
        let text = item.text()?;
        if !is_valid(text) {
            return Err(item.problem(format!("expected {expected}")));
        }
        reject_bare_path(item)?;
        Ok(Literal::Text(text.to_owned()))
    })?;
    Ok(Literal::List(items))
}

/// A single value, whose type is the one that its spelling shows.
pub(super) fn literal(test: &Test, node: &Node<'_>) -> Result<Literal, Problem> {
    let text = node.text()?;
    reject_bare_path(node)?;
    let ambiguous = |hint: &str| {
        Err(node
            .problem(format!("`{text}` could be read in two ways"))
            .hint(hint))
    };
    let is_numeric = text.contains(|letter: char| letter.is_ascii_digit())
        && text
            .chars()
            .all(|letter| letter.is_ascii_digit() || "_,".contains(letter));
    let unquoted = node.unquoted().map(str::to_ascii_lowercase);
    match (test.path.root, unquoted.as_deref()) {
        (Root::Weekday, _) => weekday(node),
        (Root::Time, _) => minutes(node),
        _ if test.as_number => node.number().map(Literal::Number),
        (Root::Caller(_), _) | (_, None) => Ok(Literal::Text(text.to_owned())),
        (_, Some("true" | "false")) => node.flag().map(Literal::Bool),
        (_, Some("yes" | "no" | "on" | "off")) => {
            ambiguous("write `true` or `false`, or put the word in quotes")
        }
        _ => match node.number() {
            Ok(number) => Ok(Literal::Number(number)),
            Err(_) if is_numeric => {
                ambiguous("write a number with no comma or leading zero, or put the text in quotes")
            }
            Err(_) => Ok(Literal::Text(text.to_owned())),
        },
    }
}

/// Refuses unquoted text that looks like a path, since its author probably forgot the `ref`.
fn reject_bare_path(node: &Node<'_>) -> Result<(), Problem> {
    let roots = ["args.", "claims.", "caller."];
    if let Some(text) = node.unquoted()
        && roots.iter().any(|root| text.starts_with(root))
    {
        let message = format!("`{text}` looks like a path, but would be compared as text");
        let hint = format!("write `{{ ref: {text} }}`, or put the text in quotes");
        return Err(node.problem(message).hint(hint));
    }
    Ok(())
}

fn weekday(node: &Node<'_>) -> Result<Literal, Problem> {
    let typed = node.text()?.to_ascii_lowercase();
    let is_meant = |day: &&str| typed.len() >= 3 && day.starts_with(&typed);
    match WEEKDAYS.into_iter().find(is_meant) {
        Some(day) => Ok(Literal::Text(day.to_owned())),
        None => Err(node
            .problem(format!("unknown weekday `{typed}`"))
            .suggest(&typed, WEEKDAYS.into_iter())),
    }
}

fn minutes(node: &Node<'_>) -> Result<Literal, Problem> {
    match minutes_since_midnight(node.text()?) {
        Some(minutes) => Ok(Literal::Number(minutes)),
        None => Err(node
            .problem("expected a time of day")
            .hint("write it as \"09:00\" or \"17:30\"")),
    }
}

/// Reads `HH:MM`, up to `24:00`.
fn minutes_since_midnight(text: &str) -> Option<Decimal<'static>> {
    let (hour, minute) = text.split_once(':')?;
    if minute.len() != 2 {
        return None;
    }
    let hour = u32::from(hour.parse::<u8>().ok()?);
    let minute = u32::from(minute.parse::<u8>().ok()?);
    let minutes = hour * 60 + minute;
    if minute >= 60 || minutes > 24 * 60 {
        return None;
    }
    Decimal::parse(&minutes.to_string()).map(Decimal::into_owned)
}
