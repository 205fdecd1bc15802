//! What a condition can read: the call, the token, the clock and the result.

use jiff::tz::TimeZone;
use mcp_pep_wire::Decimal;
use mcp_pep_wire::json;

use super::lookup::walk;
use super::{
    CallerField, ComparisonBudget, List, Lookup, Path, ResultCopy, Root, SharedReads, Value,
    WEEKDAYS,
};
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

/// What `result.` and `item.` paths read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ResultScope<'a> {
    pub(crate) copy: ResultCopy<'a>,
    item: Option<json::Value<'a>>,
    shared: Option<&'a SharedReads<'a>>,
}

impl<'a> ResultScope<'a> {
    pub(crate) fn whole(copy: ResultCopy<'a>) -> Self {
        Self {
            copy,
            item: None,
            shared: None,
        }
    }

    /// The scope of one element of a list in `copy`. `shared` must have been made from that copy.
    pub(crate) fn of_item(
        copy: ResultCopy<'a>,
        item: json::Value<'a>,
        shared: &'a SharedReads<'a>,
    ) -> Self {
        Self {
            copy,
            item: Some(item),
            shared: Some(shared),
        }
    }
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

/// A claim that the issuer left out. It is not `Absent`, which `default` and `optional` would let
/// pass.
const OMITTED: Lookup<'static> = Lookup::Unreadable("listed in the token itself");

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
