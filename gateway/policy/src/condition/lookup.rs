//! Looking up a path's value in a call, a token or the clock.

use jiff::tz::TimeZone;
use mcp_pep_wire::Decimal;
use mcp_pep_wire::case::eq_ignore_case;
use mcp_pep_wire::json::{self, Kind};

use super::result::{ResultCopy, ResultScope, descendants, names_wrapper};
use super::value::{List, Value};
use super::{CallerField, ComparisonBudget, Path, Root, SharedReads, WEEKDAYS};
use crate::Context;
use crate::caller::is_omitted;
use crate::key_path::Step;
use crate::schema::Schemas;
use crate::target::Bindings;

/// What `args.` paths read.
#[derive(Clone, Debug)]
pub(crate) enum Arguments<'a> {
    Json(Option<json::Value<'a>>),
    /// A pinned target's arguments, of which only those that its schema declares can be read.
    Declared(Option<json::Value<'a>>, Schemas<'a>),
    /// The variables that a resource's template binds.
    Variables(Bindings<'a>),
    /// Arguments that are not chosen yet, because a list is being filtered.
    Unbound,
    /// Any arguments with which the caller might repeat a refused call. Its history stays as it is.
    Corrected,
    /// The arguments of an earlier call, which were not kept for its result.
    Forgotten,
}

/// Everything that a condition can read.
pub(crate) struct Environment<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) arguments: &'a Arguments<'a>,
    pub(crate) timezone: &'a TimeZone,
    pub(crate) result: Option<&'a ResultScope<'a>>,
    /// A budget that outlasts one evaluation. Without it, each test has its own.
    pub(crate) budget: Option<&'a ComparisonBudget>,
}

impl<'a> Environment<'a> {
    /// An environment with no result, in which the clock reads UTC.
    pub(crate) fn new(context: &'a Context<'a>, arguments: &'a Arguments<'a>) -> Self {
        static UTC: TimeZone = TimeZone::UTC;
        Self {
            context,
            arguments,
            timezone: &UTC,
            result: None,
            budget: None,
        }
    }

    pub(super) fn shared_reads(&self) -> Option<&'a SharedReads<'a>> {
        self.result?.shared
    }
}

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

/// A claim that the issuer left out. It is not `Absent`, which `default` and `optional` would let
/// pass.
const OMITTED: Lookup<'static> = Lookup::Unreadable("listed in the token itself");

impl<'a> Lookup<'a> {
    fn of_text(text: Option<&'a str>) -> Self {
        match text {
            Some(text) => Self::Value(Value::text(text)),
            None => Self::Absent,
        }
    }
}

impl Path {
    /// The value of a path without `[*]`.
    pub(crate) fn find<'a>(&self, env: &Environment<'a>) -> Lookup<'a> {
        let mut only = Lookup::Absent;
        self.visit(env, &mut |found| only = found);
        only
    }

    /// Calls `visit` once, or with `[*]` once for each element.
    pub(crate) fn visit<'a>(&self, env: &Environment<'a>, visit: &mut dyn FnMut(Lookup<'a>)) {
        match self.root {
            Root::Arguments => self.visit_argument(env.arguments, visit),
            Root::Claims => {
                let claims = env.context.caller.claims.root();
                match self.steps.first() {
                    Some(Step::Key(name)) if is_omitted(claims, name) => visit(OMITTED),
                    _ => walk(Some(claims), &self.steps, visit),
                }
            }
            Root::Caller(field) => self.visit_caller(field, env.context, visit),
            Root::Weekday => visit(weekday(env)),
            Root::Time => visit(minutes_since_midnight(env)),
            Root::Result => match env.shared_reads().and_then(|shared| shared.value_of(self)) {
                Some(found) => visit(found),
                None => self.visit_result(env.result.map(|scope| scope.copy), visit),
            },
            Root::Item => walk(env.result.and_then(|scope| scope.item), &self.steps, visit),
        }
    }

    pub(super) fn visit_result<'a>(
        &self,
        copy: Option<ResultCopy<'a>>,
        visit: &mut dyn FnMut(Lookup<'a>),
    ) {
        match copy {
            Some(ResultCopy::Json { value, wrapped }) => {
                let start = wrapped.filter(|_| !names_wrapper(&self.steps, value));
                walk(start.or(Some(value)), &self.steps, visit);
            }
            Some(ResultCopy::Text(text)) if self.steps.is_empty() => {
                visit(Lookup::Value(Value::text(text)));
            }
            _ => visit(Lookup::Unreadable("in a result that is JSON")),
        }
    }

    fn visit_argument<'a>(&self, arguments: &'a Arguments<'a>, visit: &mut dyn FnMut(Lookup<'a>)) {
        match arguments {
            Arguments::Declared(arguments, schemas) if !schemas.all_declare(&self.steps) => {
                walk(*arguments, &self.steps, &mut |found| match found {
                    Lookup::Absent => visit(Lookup::Absent),
                    _ => visit(Lookup::Unreadable("one that the tool declares")),
                });
            }
            Arguments::Json(arguments) | Arguments::Declared(arguments, _) => {
                walk(*arguments, &self.steps, visit)
            }
            Arguments::Unbound | Arguments::Corrected => visit(Lookup::Unbound),
            Arguments::Forgotten => visit(Lookup::Unreadable("kept until the result comes")),
            Arguments::Variables(None) => {
                visit(Lookup::Unreadable("readable from the URI in only one way"))
            }
            Arguments::Variables(Some(variables)) if self.steps.is_empty() => {
                let values: Vec<&str> = variables.iter().map(|(_, value)| &**value).collect();
                visit(Lookup::Value(Value::Text(values.join("\n").into())));
            }
            Arguments::Variables(Some(variables)) => {
                let variable = variables
                    .iter()
                    .find(|(name, _)| Some(*name) == self.argument());
                visit(match variable {
                    Some(_) if self.steps.len() > 1 => Lookup::Unreadable("a string"),
                    Some((_, value)) => Lookup::Value(Value::text(value)),
                    None => Lookup::Absent,
                });
            }
        }
    }

    fn visit_caller<'a>(
        &self,
        field: CallerField,
        context: &Context<'a>,
        visit: &mut dyn FnMut(Lookup<'a>),
    ) {
        let caller = context.caller;
        let found = match field {
            CallerField::User => Lookup::of_text(Some(&caller.user)),
            CallerField::Client => Lookup::of_text(caller.client.as_deref()),
            CallerField::Agent => Lookup::of_text(caller.agent.as_deref()),
            CallerField::Workload => Lookup::of_text(context.workload),
            CallerField::Issuer => Lookup::of_text(Some(&caller.issuer)),
            CallerField::Roles if caller.omits_roles => OMITTED,
            CallerField::Roles => match &caller.roles {
                Some(roles) => return self.visit_names(roles, visit),
                None => Lookup::Absent,
            },
            CallerField::Delegation => return self.visit_names(&caller.delegation, visit),
            CallerField::Labels => match &context.history.labels {
                Some(labels) => return self.visit_names(labels, visit),
                None => Lookup::Unreadable("read from the store"),
            },
        };
        visit(found);
    }

    fn visit_names<'a>(&self, names: &'a [String], visit: &mut dyn FnMut(Lookup<'a>)) {
        if !self.has_each() {
            visit(Lookup::Value(Value::List(List::Texts(names))));
        } else if names.is_empty() {
            visit(Lookup::NoElement);
        } else {
            for name in names {
                visit(Lookup::Value(Value::text(name)));
            }
        }
    }
}

fn weekday<'a>(env: &Environment<'_>) -> Lookup<'a> {
    let now = env.timezone.to_datetime(env.context.now);
    let day = now.weekday().to_monday_zero_offset();
    Lookup::of_text(WEEKDAYS.get(day as usize).copied())
}

fn minutes_since_midnight<'a>(env: &Environment<'_>) -> Lookup<'a> {
    let now = env.timezone.to_datetime(env.context.now);
    let minutes = i32::from(now.hour()) * 60 + i32::from(now.minute());
    match Decimal::parse(&minutes.to_string()) {
        Some(minutes) => Lookup::Value(Value::Number(minutes.into_owned())),
        None => Lookup::Absent,
    }
}

/// Follows `steps` from `value`, and visits what they lead to. Null counts as absent.
fn walk<'a>(value: Option<json::Value<'a>>, steps: &[Step], visit: &mut dyn FnMut(Lookup<'a>)) {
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
