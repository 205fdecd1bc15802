//! Paths such as `args.items[*].amount`, and what they find in a call.

use jiff::tz::TimeZone;
use mcp_pep_wire::Decimal;
use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::{self, Kind};

use super::value::{List, Value};
use crate::Context;
use crate::caller::is_omitted;
use crate::key_path::{Step, parse_steps};
use crate::schema::Schema;
use crate::target::Bindings;
use crate::yaml::{Node, Problem};

pub(crate) const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Root {
    Arguments,
    Claims,
    Caller(CallerField),
    Weekday,
    /// Minutes since midnight.
    Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallerField {
    User,
    Client,
    Agent,
    Workload,
    Roles,
    Issuer,
    Delegation,
}

impl CallerField {
    pub(crate) fn is_list(self) -> bool {
        matches!(self, Self::Roles | Self::Delegation)
    }
}

const FIXED_PATHS: [(&str, Root); 9] = [
    ("caller.user", Root::Caller(CallerField::User)),
    ("caller.client", Root::Caller(CallerField::Client)),
    ("caller.agent", Root::Caller(CallerField::Agent)),
    ("caller.workload", Root::Caller(CallerField::Workload)),
    ("caller.roles", Root::Caller(CallerField::Roles)),
    ("caller.issuer", Root::Caller(CallerField::Issuer)),
    ("caller.delegation", Root::Caller(CallerField::Delegation)),
    ("now.weekday", Root::Weekday),
    ("now.time", Root::Time),
];

#[derive(Clone, Debug)]
pub struct Path {
    pub(crate) text: String,
    pub(crate) root: Root,
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub(crate) enum Arguments<'a> {
    Json(Option<json::Value<'a>>),
    /// With pins: only what the schema declares can be read.
    Declared(Option<json::Value<'a>>, Schema<'a>),
    Variables(Bindings<'a>),
    /// Not chosen yet: a list is being filtered.
    Unbound,
}

pub(crate) struct Environment<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) arguments: &'a Arguments<'a>,
    pub(crate) timezone: &'a TimeZone,
}

#[derive(Clone, Debug)]
pub(crate) enum Lookup<'a> {
    Value(Value<'a>),
    Absent,
    /// There, but not in a form that every server would read alike. Holds what it must be.
    Unreadable(&'static str),
    /// A list with no element for `[*]` to visit.
    NoElement,
    Unbound,
}

/// Not `Absent`, which `default` and `optional` would let pass.
const OMITTED: Lookup<'static> = Lookup::Unreadable("listed in the token itself");

impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        self.root == other.root && self.steps == other.steps
    }
}

impl Path {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self, Problem> {
        let text = node.text()?;
        let (start, rest) = text
            .split_at_checked(text.find(['.', '[']).unwrap_or(text.len()))
            .unwrap_or_default();
        let (root, steps) = match start {
            "args" | "claims" => {
                let steps =
                    parse_steps(rest).filter(|steps| matches!(steps.first(), Some(Step::Key(_))));
                let steps = steps.ok_or_else(|| {
                    node.problem(format!("`{text}` is not a path"))
                        .hint("write keys as `args.a.b`, `args.list[*].b` or `claims[\"odd.key\"]`")
                })?;
                (
                    if start == "args" {
                        Root::Arguments
                    } else {
                        Root::Claims
                    },
                    steps,
                )
            }
            "caller" | "now" => {
                let name = text
                    .strip_suffix("[*]")
                    .filter(|name| matches!(*name, "caller.roles" | "caller.delegation"))
                    .unwrap_or(text);
                let (_, root) = FIXED_PATHS
                    .iter()
                    .find(|(known, _)| *known == name)
                    .ok_or_else(|| {
                        node.problem(format!("unknown path `{text}`"))
                            .suggest(text, FIXED_PATHS.iter().map(|(name, _)| *name))
                    })?;
                (
                    *root,
                    if name == text {
                        Vec::new()
                    } else {
                        vec![Step::Each]
                    },
                )
            }
            _ => {
                let known =
                    crate::yaml::closest(start, ["args", "claims", "caller", "now"].into_iter());
                let guess =
                    known.map_or_else(|| format!("args.{text}"), |root| format!("{root}{rest}"));
                let problem =
                    node.problem("a path starts with `args.`, `claims.`, `caller.` or `now.`");
                return Err(problem.hint(format!("did you mean `{guess}`?")));
            }
        };
        Ok(Self {
            text: text.to_owned(),
            root,
            steps,
        })
    }

    pub(crate) fn of_caller(field: CallerField) -> Self {
        let root = Root::Caller(field);
        let text = FIXED_PATHS
            .iter()
            .find(|(_, known)| *known == root)
            .map(|(name, _)| *name);
        Self {
            text: text.unwrap_or_default().to_owned(),
            root,
            steps: Vec::new(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn has_each(&self) -> bool {
        self.steps.contains(&Step::Each)
    }

    pub(crate) fn ends_with_each(&self) -> bool {
        self.steps.last() == Some(&Step::Each)
    }

    /// The top-level argument that this path reads.
    pub(crate) fn argument(&self) -> Option<&str> {
        match (self.root, self.steps.first()) {
            (Root::Arguments, Some(Step::Key(name))) => Some(name),
            _ => None,
        }
    }

    /// Whether one value can lie in what both paths point at.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let meet = |steps: (&Step, &Step)| match steps {
            (Step::Each, Step::Index(_)) | (Step::Index(_), Step::Each) => true,
            (ours, theirs) => ours == theirs,
        };
        self.root == other.root && self.steps.iter().zip(&other.steps).all(meet)
    }

    pub(crate) fn is_patient_claim(&self) -> bool {
        self.root == Root::Claims
            && matches!(self.steps.last(), Some(Step::Key(name)) if name == "patient")
    }

    /// The value of a path without `[*]`.
    pub(crate) fn find<'a>(&self, env: &Environment<'a>) -> Lookup<'a> {
        let mut only = Lookup::Absent;
        self.visit(env, &mut |found| only = found);
        only
    }

    /// Calls `visit` once, or with `[*]` once for each element.
    pub(crate) fn visit<'a>(&self, env: &Environment<'a>, visit: &mut dyn FnMut(Lookup<'a>)) {
        let Context {
            caller,
            workload,
            now,
        } = *env.context;
        let text = |text: Option<&'a str>| {
            text.map_or(Lookup::Absent, |text| Lookup::Value(Value::text(text)))
        };
        let found = match (self.root, env.arguments) {
            (Root::Claims, _) if matches!(self.steps.first(), Some(Step::Key(name)) if is_omitted(caller.claims.root(), name)) => {
                OMITTED
            }
            (Root::Caller(CallerField::Roles), _) if caller.omits_roles => OMITTED,
            (Root::Claims, _) => return walk(Some(caller.claims.root()), &self.steps, visit),
            (Root::Arguments, Arguments::Json(arguments)) => {
                return walk(*arguments, &self.steps, visit);
            }
            (Root::Arguments, Arguments::Declared(arguments, schema)) => {
                let undeclared = (!schema.declares(&self.steps))
                    .then_some(Lookup::Unreadable("one that the tool declares"));
                let mut visit = |found| {
                    visit(
                        undeclared
                            .clone()
                            .filter(|_| !matches!(found, Lookup::Absent))
                            .unwrap_or(found),
                    )
                };
                return walk(*arguments, &self.steps, &mut visit);
            }
            (Root::Arguments, Arguments::Unbound) => Lookup::Unbound,
            (Root::Arguments, Arguments::Variables(None)) => {
                Lookup::Unreadable("readable from the URI in only one way")
            }
            (Root::Arguments, Arguments::Variables(Some(variables))) => {
                match variables
                    .iter()
                    .find(|(name, _)| Some(*name) == self.argument())
                {
                    Some(_) if self.steps.len() > 1 => Lookup::Unreadable("a string"),
                    variable => text(variable.map(|(_, value)| &**value)),
                }
            }
            (Root::Caller(CallerField::User), _) => text(Some(&caller.user)),
            (Root::Caller(CallerField::Client), _) => text(caller.client.as_deref()),
            (Root::Caller(CallerField::Agent), _) => text(caller.agent.as_deref()),
            (Root::Caller(CallerField::Workload), _) => text(workload),
            (Root::Caller(CallerField::Issuer), _) => text(Some(&caller.issuer)),
            (Root::Caller(field), _) => match if field == CallerField::Roles {
                caller.roles.as_ref()
            } else {
                Some(&caller.delegation)
            } {
                Some(names) if self.has_each() && names.is_empty() => Lookup::NoElement,
                Some(names) if self.has_each() => {
                    return names.iter().for_each(|name| visit(text(Some(name))));
                }
                Some(names) => Lookup::Value(Value::List(List::Texts(names))),
                None => Lookup::Absent,
            },
            (Root::Weekday, _) => {
                let day = env
                    .timezone
                    .to_datetime(now)
                    .weekday()
                    .to_monday_zero_offset();
                text(WEEKDAYS.get(day as usize).copied())
            }
            (Root::Time, _) => {
                let time = env.timezone.to_datetime(now);
                let minutes = (i32::from(time.hour()) * 60 + i32::from(time.minute())).to_string();
                Decimal::parse(&minutes).map_or(Lookup::Absent, |minutes| {
                    Lookup::Value(Value::Number(minutes.into_owned()))
                })
            }
        };
        visit(found);
    }
}

fn walk<'a>(value: Option<json::Value<'a>>, steps: &[Step], visit: &mut dyn FnMut(Lookup<'a>)) {
    let Some(value) = value.filter(|value| value.kind() != Kind::Null) else {
        return visit(Lookup::Absent);
    };
    match (steps.split_first(), value.kind()) {
        (None, _) => visit(Lookup::Value(Value::of_json(value))),
        (Some((Step::Key(name), rest)), Kind::Object) => {
            let mut member = None;
            for (key, value) in value.members() {
                if key == name.as_str() {
                    member = Some(value);
                } else if same_letters(&key, name) {
                    return visit(Lookup::Unreadable(
                        "spelled in this letter case and no other",
                    ));
                } else if key == "__proto__" {
                    // JavaScript may find the key in there.
                    return visit(Lookup::Unreadable(
                        "sent without a `__proto__` key beside it",
                    ));
                }
            }
            walk(member, rest, visit);
        }
        (Some((Step::Index(at), rest)), Kind::Array) => {
            walk(value.elements().nth(*at), rest, visit)
        }
        (Some((Step::Each, _)), Kind::Array) if value.elements().next().is_none() => {
            visit(Lookup::NoElement)
        }
        (Some((Step::Each, rest)), Kind::Array) => value
            .elements()
            .for_each(|item| walk(Some(item), rest, visit)),
        (Some((Step::Key(_), _)), _) => visit(Lookup::Unreadable("inside an object")),
        (Some(_), _) => visit(Lookup::Unreadable("inside a list")),
    }
}
