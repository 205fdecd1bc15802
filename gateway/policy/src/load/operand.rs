//! What a condition compares with: a `ref`, or a value in the type that its operator needs.

use mcp_pep_wire::Decimal;

use crate::Path;
use crate::condition::{Literal, Operand, Relation, Root, Test, WEEKDAYS, folder, host_pattern};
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

pub(super) fn constant(
    test: &Test,
    relation: Relation,
    node: &Node<'_>,
) -> Result<Literal, Problem> {
    let texts = |is_valid: fn(&str) -> bool, expected: &str| {
        let text = |item: &Node<'_>| match item.text()? {
            text if is_valid(text) => {
                reject_bare_path(item).map(|()| Literal::Text(text.to_owned()))
            }
            _ => Err(item.problem(format!("expected {expected}"))),
        };
        node.each(text).map(Literal::List)
    };
    match relation {
        Relation::Equal | Relation::NotEqual if node.is_list() => Err(node
            .problem("expected one value, found a list")
            .hint("for several, use `in` or `not_in`")),
        Relation::Equal | Relation::NotEqual if node.text().is_err() => Err(node
            .problem("expected a value, found nothing")
            .hint("to test for null, use `exists`")),
        Relation::Equal | Relation::NotEqual | Relation::Contains => literal(test, node),
        Relation::In | Relation::NotIn => {
            let items = node.each(|item| literal(test, item))?;
            let kind = |item: &Literal| std::mem::discriminant(item);
            if items
                .iter()
                .any(|item| Some(kind(item)) != items.first().map(kind))
            {
                return Err(node
                    .problem("this list mixes types")
                    .hint("put quotes around each item that is text"));
            }
            Ok(Literal::List(items))
        }
        Relation::Above | Relation::AtLeast | Relation::Below | Relation::AtMost
            if test.path.root == Root::Time =>
        {
            minutes(node)
        }
        Relation::MaxLength
            if node
                .number()
                .is_ok_and(|length| length.to_string().contains(['-', '.'])) =>
        {
            Err(node.problem("a length is a whole number, zero or more"))
        }
        Relation::Above
        | Relation::AtLeast
        | Relation::Below
        | Relation::AtMost
        | Relation::MaxLength => reject_bare_path(node)
            .and(node.number())
            .map(Literal::Number),
        Relation::Prefix | Relation::Suffix => texts(|text| !text.is_empty(), "some text"),
        Relation::Under => texts(
            |text| folder(text).is_some() && !text.contains('*'),
            "an absolute folder, such as /srv/data",
        ),
        Relation::HostIn => texts(
            |text| host_pattern(text).is_some(),
            "a host alone, such as example.com or *.example.com",
        ),
    }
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
    match (
        test.path.root,
        node.unquoted().map(str::to_ascii_lowercase).as_deref(),
    ) {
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

fn reject_bare_path(node: &Node<'_>) -> Result<(), Problem> {
    match node.unquoted() {
        Some(text)
            if ["args.", "claims.", "caller."]
                .iter()
                .any(|root| text.starts_with(root)) =>
        {
            Err(node
                .problem(format!(
                    "`{text}` looks like a path, but would be compared as text"
                ))
                .hint(format!(
                    "write `{{ ref: {text} }}`, or put the text in quotes"
                )))
        }
        _ => Ok(()),
    }
}

fn weekday(node: &Node<'_>) -> Result<Literal, Problem> {
    let typed = node.text()?.to_ascii_lowercase();
    match WEEKDAYS
        .iter()
        .find(|day| typed.len() >= 3 && day.starts_with(&typed))
    {
        Some(day) => Ok(Literal::Text((*day).to_owned())),
        None => Err(node
            .problem(format!("unknown weekday `{typed}`"))
            .suggest(&typed, WEEKDAYS.into_iter())),
    }
}

fn minutes(node: &Node<'_>) -> Result<Literal, Problem> {
    let read = |text: &str| {
        let (hour, minute) = text
            .split_once(':')
            .filter(|(_, minute)| minute.len() == 2)?;
        let (hour, minute) = (
            u32::from(hour.parse::<u8>().ok()?),
            u32::from(minute.parse::<u8>().ok()?),
        );
        let minutes =
            Some(hour * 60 + minute).filter(|minutes| minute < 60 && *minutes <= 24 * 60)?;
        Decimal::parse(&minutes.to_string()).map(|minutes| Literal::Number(minutes.into_owned()))
    };
    read(node.text()?).ok_or_else(|| {
        node.problem("expected a time of day")
            .hint("write it as \"09:00\" or \"17:30\"")
    })
}
