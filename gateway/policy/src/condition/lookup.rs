//! What a path leads to, and how its steps are followed through JSON.

use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::{self, Kind};

use super::Value;
use crate::history::SetMember;
use crate::key_path::Step;

/// The result of looking up a path.
#[derive(Clone, Debug)]
pub(crate) enum Lookup<'a> {
    Value(Value<'a>),
    Absent,
    /// A value that servers could read in different ways. The text says what it must be instead.
    Unreadable(&'static str),
    /// A list with no element for `[*]` to visit.
    NoElement,
    /// An argument that is not chosen yet.
    Unbound,
}

impl<'a> Lookup<'a> {
    pub(super) fn of_text(text: Option<&'a str>) -> Self {
        match text {
            Some(text) => Self::Value(Value::text(text)),
            None => Self::Absent,
        }
    }

    /// The value as a member of the set of known values named `set`.
    pub(crate) fn as_member(&self, set: &str) -> Option<SetMember> {
        let Self::Value(value) = self else {
            return None;
        };
        Some(SetMember {
            set: set.to_owned(),
            value: value.as_member()?,
        })
    }
}

/// Follows `steps` from `value`, and visits what they lead to. Null counts as absent.
pub(super) fn walk<'a>(
    value: Option<json::Value<'a>>,
    steps: &[Step],
    visit: &mut dyn FnMut(Lookup<'a>),
) {
    let Some(value) = value.filter(|value| value.kind() != Kind::Null) else {
        return visit(Lookup::Absent);
    };
    let Some((step, rest)) = steps.split_first() else {
        return visit(Lookup::Value(Value::of_json(value)));
    };
    match (step, value.kind()) {
        (Step::Key(name), Kind::Object) => match member(value, name) {
            Ok(member) => walk(member, rest, visit),
            Err(expected) => visit(Lookup::Unreadable(expected)),
        },
        (Step::Index(at), Kind::Array) => walk(value.elements().nth(*at), rest, visit),
        (Step::Each, Kind::Array) if value.elements().next().is_none() => visit(Lookup::NoElement),
        (Step::Each, Kind::Array) => {
            for item in value.elements() {
                walk(Some(item), rest, visit);
            }
        }
        (Step::Descendant(key), Kind::Object | Kind::Array) => {
            let mut found = Vec::new();
            descendants(value, key, &mut found);
            if found.is_empty() {
                visit(Lookup::NoElement);
            }
            for member in found {
                walk(Some(member), rest, visit);
            }
        }
        (Step::Key(_) | Step::Descendant(_), _) => visit(Lookup::Unreadable("inside an object")),
        _ => visit(Lookup::Unreadable("inside a list")),
    }
}

/// The member `name` of an object. It is an error if a server might read another member instead.
#[inline]
fn member<'a>(
    object: json::Value<'a>,
    name: &str,
) -> Result<Option<json::Value<'a>>, &'static str> {
    let mut member = None;
    for (key, value) in object.members() {
        if key == name {
            member = Some(value);
        } else if eq_ignore_case(&key, name) {
            return Err("spelled in this letter case and no other");
        } else if key == "__proto__" {
            // JavaScript may find the key in there.
            return Err("sent without a `__proto__` key beside it");
        }
    }
    Ok(member)
}

/// Appends the value of each member named `key`, at any depth. JSON inside a string is left alone,
/// since whoever wrote that string could put any key in it.
fn descendants<'a>(value: json::Value<'a>, key: &str, found: &mut Vec<json::Value<'a>>) {
    for element in value.elements() {
        descendants(element, key, found);
    }
    for (name, member) in value.members() {
        if member.kind() != Kind::Null && eq_ignore_case(&name, key) {
            found.push(member);
        }
        descendants(member, key, found);
    }
}
