//! Loading a `when`.

use regex::Regex;

use super::Loader;
use super::matcher::{EXPRESSION_KEYS, MATCHERS, matchers, regex_problem};
use super::operand::{REF_KEYS, constant, literal, reference};
use super::sql::SQL_KEYS;
use crate::Path;
use crate::condition::{
    CallerField, Condition, Glob, Literal, Operand, Operator, Relation, Root, Test, build_regex,
};
use crate::key_path::Step;
use crate::keys;
use crate::yaml::{Fields, Node, Problem, Shape, closest};

pub(super) static CONDITION: Shape = Shape::Open(
    &CONDITION_KEYS,
    r"^((claims|caller|now)[.\[]|(args|result|item)($|[.\[]))",
    &Shape::Map(&TEST_KEYS),
);
const ONE: Shape = Shape::Either(&[Shape::Text, Shape::Map(&REF_KEYS)]);
const SEVERAL: Shape = Shape::Either(&[Shape::List(&Shape::Text), Shape::Map(&REF_KEYS)]);

keys! {
    CONDITION_KEYS {
        any_of: List(&CONDITION), "At least one of these conditions holds.";
        all_of: List(&CONDITION), "Each of these conditions holds.";
        not: CONDITION, "The inner condition is false. If it is unknown, `not` is unknown too.";
    }
    TEST_KEYS {
        eq: ONE, "The value equals this value.";
        ne: ONE, "The value does not equal this value.";
        in: SEVERAL, "The value is one of these values.";
        not_in: SEVERAL, "The value is none of these values.";
        gt: ONE, "The value is above this number or time of day.";
        gte: ONE, "The value is at least this number or time of day.";
        lt: ONE, "The value is below this number or time of day.";
        lte: ONE, "The value is at most this number or time of day.";
        prefix: SEVERAL, "The value starts with one of these.";
        suffix: SEVERAL, "The value ends with one of these.";
        max_length: Either(&[Number, Map(&REF_KEYS)]), "The value has at most this many code points or elements.";
        exists: Flag, "With `true`, the value is present and not null. With `false`, it is absent or null.";
        contains: ONE, "The value is a list with this element, or a string with this substring.";
        matches: Text, "The value matches this regular expression as a whole.";
        under: SEVERAL, "The value is an absolute path in one of these folders. Symlinks are not seen.";
        glob: List(&Text), "The value is a file path that matches one of these; `*` stops at a slash, and `**` does not.";
        host_in: SEVERAL, "The value is an http or https URL on one of these hosts; `*.` is every subdomain, and `:443` one port.";
        sql: Map(&SQL_KEYS), "The value is one SQL statement within these limits.";
        finds: Either(&[MATCHERS, Map(&EXPRESSION_KEYS)]), "One of these detectors matches in some string within the value.";
        known: Text, "The value is in this set of known values.";
        all: Map(&TEST_KEYS), "For a path with `[*]`: every element passes these operators.";
        any: Map(&TEST_KEYS), "For a path with `[*]`: some element passes these operators.";
        default: List(&Text), "The value that the test uses if the real one is absent or null.";
        optional: Flag, "With `true`, an absent value lets an allow match, and keeps a deny from matching.";
        if_empty: Flag, "The result of `all` for an empty list. Without this key, the result is unknown.";
        as: Word(&["number"]), "The test also reads a decimal string as a number.";
        ignore_case: Flag, "With `true`, the test ignores letter case.";
    }
}

/// When a condition is evaluated, which settles the paths that it can read.
#[derive(Default)]
pub(super) enum Stage {
    #[default]
    Call,
    Result,
    /// For each element of the list at this path.
    Item(Path),
}

impl Loader {
    pub(super) fn at_stage<T>(&mut self, stage: Stage, load: impl FnOnce(&mut Self) -> T) -> T {
        self.stage = stage;
        let loaded = load(self);
        self.stage = Stage::Call;
        loaded
    }

    fn check_stage(&self, key: &Node<'_>, test: &Test) -> Result<(), Problem> {
        for path in test.paths() {
            match (path.root, &self.stage) {
                (Root::Result, Stage::Call) => {
                    let hint = "`require` and `keep` can read it, under `results`";
                    return Err(key
                        .problem("there is no result yet when this is decided")
                        .hint(hint));
                }
                (Root::Item, Stage::Call | Stage::Result) => {
                    return Err(key.problem(
                        "`item` is an element of a list, and only `keep` and `each` have one",
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn condition(&mut self, node: &Node<'_>) -> Result<Condition, Problem> {
        let entries = node.entries()?;
        if entries.is_empty() {
            return Err(node.problem("there is no condition here"));
        }
        let mut parts = Vec::with_capacity(entries.len());
        for (key, value) in entries {
            parts.push(self.condition_entry(key, value)?);
        }
        Ok(Condition::AllOf(parts))
    }

    fn condition_entry(&mut self, key: &Node<'_>, value: &Node<'_>) -> Result<Condition, Problem> {
        let combinators = ["any_of", "all_of"].into_iter();
        match key.text()? {
            "any_of" => Ok(Condition::AnyOf(
                value.each(|branch| self.condition(branch))?,
            )),
            "all_of" => Ok(Condition::AllOf(
                value.each(|branch| self.condition(branch))?,
            )),
            "not" => Ok(Condition::Not(Box::new(self.condition(value)?))),
            word if !word.contains('.') && closest(word, combinators.clone()).is_some() => {
                let problem = key.problem(format!("unknown key `{word}`"));
                Err(problem.suggest(word, combinators))
            }
            _ => Ok(Condition::Test(Box::new(self.test(key, value)?))),
        }
    }

    fn test(&mut self, key: &Node<'_>, node: &Node<'_>) -> Result<Test, Problem> {
        let path = match key.text()? {
            "args" => Path::of_all_arguments(),
            _ => Path::read(key)?,
        };
        if !node.is_map() {
            let example = match node.text() {
                Ok(text) => format!("eq: {text}"),
                Err(_) => "in: [...]".to_owned(),
            };
            return Err(node
                .problem("expected an operator")
                .hint(format!("write `{{ {example} }}`")));
        }
        let outer = node.fields(&TEST_KEYS)?;
        let quantified = quantified(key, &path, &outer)?;
        let mut test = test_with_modifiers(path, &outer, quantified)?;
        if quantified.is_some() {
            for (key, _) in node.entries()? {
                let name = key.text()?;
                if !is_modifier(name) && !matches!(name, "all" | "any") {
                    return Err(key.problem("with `[*]`, operators go inside `all:` or `any:`"));
                }
            }
        }
        for (key, operand) in quantified.unwrap_or(node).entries()? {
            if !is_modifier(key.text()?) {
                let operator = self.operator(&test, key, operand)?;
                self.note_labels(&test, &operator, operand);
                test.may_name_path |= operator.may_name_path();
                test.operators.push(operator);
            }
        }
        if test.operators.is_empty() {
            return Err(node
                .problem("there is no operator here")
                .hint("add one, such as `eq`, `gt` or `exists`"));
        }
        if test.path.root == Root::Time && ends_before_it_starts(&test.operators) {
            return Err(node
                .problem("no time of day is in this range")
                .hint("for a range across midnight, put its two ends in `any_of`"));
        }
        test.reads_history = test.reads_labels() || test.sets().next().is_some();
        self.reads_history |= test.reads_history;
        self.check_stage(key, &test)?;
        self.review_test(key, &test);
        Ok(test)
    }

    fn operator(
        &mut self,
        test: &Test,
        key: &Node<'_>,
        operand: &Node<'_>,
    ) -> Result<Operator, Problem> {
        let name = key.text()?;
        if !is_applicable(name, test) {
            return Err(inapplicable(key, name, test));
        }
        Ok(match name {
            "exists" => Operator::Exists(operand.flag()?),
            "finds" => Operator::Finds(matchers(operand)?),
            "known" => self.known_operator(test, operand)?,
            "sql" => Operator::Sql(Box::new(self.sql_limits(operand)?)),
            "glob" => Operator::Glob(operand.each(|pattern| self.glob(pattern))?),
            "matches" => Operator::Matches(self.regex(operand, test.ignore_case)?),
            _ => {
                let Some(&(_, relation)) = Relation::NAMED.iter().find(|(known, _)| *known == name)
                else {
                    return Err(inapplicable(key, name, test));
                };
                let operand = if operand.is_map() {
                    reference(operand)?
                } else {
                    Operand::Literal(constant(test, relation, operand)?)
                };
                Operator::Relate(relation, operand)
            }
        })
    }

    fn glob(&mut self, node: &Node<'_>) -> Result<Glob, Problem> {
        let text = node.text()?;
        let glob = Glob::parse(text).map_err(|fault| node.problem(fault))?;
        if glob.is_bare_name() {
            self.warn(|| {
                node.problem(format!(
                    "`{text}` matches only in the server's working folder"
                ))
                .hint(format!("to match in every folder, write `**/{text}`"))
            });
        }
        Ok(glob)
    }

    /// Compiles an expression that must match a whole string. Equal expressions share one regex.
    fn regex(&mut self, node: &Node<'_>, ignore_case: bool) -> Result<Regex, Problem> {
        let pattern = node.text()?;
        let key = (pattern.to_owned(), ignore_case);
        if let Some(regex) = self.regexes.get(&key) {
            return Ok(regex.clone());
        }
        let problem = |error| regex_problem(node, &error);
        // The expression is first built alone, so that a stray `)` cannot escape the anchors.
        build_regex(pattern, ignore_case).map_err(problem)?;
        let regex = build_regex(&format!(r"\A(?:{pattern})\z"), ignore_case).map_err(problem)?;
        self.regexes.insert(key, regex.clone());
        Ok(regex)
    }
}

fn is_modifier(key: &str) -> bool {
    matches!(
        key,
        "default" | "optional" | "if_empty" | "as" | "ignore_case"
    )
}

/// The mapping under `all:` or `any:`. A path has exactly one of them if it has a `[*]`.
fn quantified<'n, 's>(
    key: &Node<'_>,
    path: &Path,
    fields: &Fields<'n, 's>,
) -> Result<Option<&'n Node<'s>>, Problem> {
    match (fields.find("all")?, fields.find("any")?, path.has_each()) {
        (None, None, false) => Ok(None),
        (Some(inner), None, true) | (None, Some(inner), true) => Ok(Some(inner)),
        (.., true) => Err(key
            .problem(if path.steps.contains(&Step::Each) {
                "a path with `[*]` takes either `all:` or `any:`"
            } else {
                "a path with `..` takes either `all:` or `any:`"
            })
            .hint("write `{ all: { gt: 0 } }`")),
        (.., false) => Err(key
            .problem("`all` and `any` need a path with `[*]`")
            .hint(format!("write `{}[*]`", path.as_str()))),
    }
}

/// A test with no operators yet. A modifier may be written beside `all:` or `any:`, or inside it.
fn test_with_modifiers<'n, 's>(
    path: Path,
    outer: &Fields<'n, 's>,
    quantified: Option<&'n Node<'s>>,
) -> Result<Test, Problem> {
    let inner = quantified.map(|node| node.fields(&TEST_KEYS)).transpose()?;
    let modifier = |name| {
        inner
            .as_ref()
            .and_then(|inner| inner.get(name))
            .or(outer.get(name))
    };
    let flag = |name| modifier(name).map_or(Ok(false), Node::flag);
    let mut test = Test {
        path,
        any: outer.get("any").is_some(),
        if_empty: modifier("if_empty").map(Node::flag).transpose()?,
        operators: Vec::new(),
        default: None,
        optional: flag("optional")?,
        as_number: reads_as_number(modifier("as"))?,
        ignore_case: flag("ignore_case")?,
        may_name_path: false,
        reads_history: false,
        case_insensitive: None,
    };
    if let Some(node) = modifier("if_empty")
        && outer.get("all").is_none()
    {
        return Err(node.problem("`if_empty` has no meaning without `all`"));
    }
    if let Some(node) = modifier("default") {
        test.default = Some(default_value(&test, node)?);
    }
    Ok(test)
}

/// Whether there is an `as`, whose only value is `number`.
pub(super) fn reads_as_number(node: Option<&Node<'_>>) -> Result<bool, Problem> {
    let Some(node) = node else {
        return Ok(false);
    };
    node.one_of("type", &["number"])?;
    Ok(true)
}

fn default_value(test: &Test, node: &Node<'_>) -> Result<Literal, Problem> {
    if test.optional {
        return Err(node
            .problem("`default` and `optional` both say what absence means")
            .hint("keep one"));
    }
    if !node.is_list() {
        return literal(test, node);
    }
    if test.path.ends_with_each() {
        return Err(node
            .problem("with `[*]`, `default` stands in for one element")
            .hint("to let the list be absent, write `optional: true`"));
    }
    let items = node.items()?.iter().map(|item| literal(test, item));
    Ok(Literal::List(items.collect::<Result<_, _>>()?))
}

/// Whether the operator `name` can be used on the type of the test's path.
fn is_applicable(name: &str, test: &Test) -> bool {
    match test.path.root {
        Root::Weekday => matches!(name, "eq" | "ne" | "in" | "not_in"),
        Root::Time => matches!(name, "gt" | "gte" | "lt" | "lte" | "eq" | "ne"),
        Root::Caller(field) if field.is_list() && !test.path.has_each() => {
            matches!(name, "contains" | "exists" | "max_length")
        }
        Root::Caller(_) => test.as_number || !matches!(name, "gt" | "gte" | "lt" | "lte"),
        Root::Arguments if test.path.steps.is_empty() => name == "finds",
        Root::Arguments | Root::Claims | Root::Result | Root::Item => true,
    }
}

fn inapplicable(key: &Node<'_>, name: &str, test: &Test) -> Problem {
    let path = test.path.as_str();
    let problem = key.problem(format!("`{name}` cannot be used on `{path}` here"));
    if test.path.root == Root::Caller(CallerField::Roles) {
        problem.hint("write `{ contains: ROLE }`, or `caller.roles[*]: { any: { in: [...] } }`")
    } else {
        problem
    }
}

fn ends_before_it_starts(operators: &[Operator]) -> bool {
    let bounds = |relations: [Relation; 2]| {
        operators.iter().filter_map(move |operator| match operator {
            Operator::Relate(relation, Operand::Literal(Literal::Number(bound))) => {
                relations.contains(relation).then_some(bound)
            }
            _ => None,
        })
    };
    let start = bounds([Relation::Above, Relation::AtLeast]).max();
    let end = bounds([Relation::Below, Relation::AtMost]).min();
    start.zip(end).is_some_and(|(start, end)| end < start)
}
