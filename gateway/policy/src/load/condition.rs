use regex::{Regex, RegexBuilder};

use super::Loader;
use super::operand::{REF_KEYS, constant, literal, reference};
use crate::Path;
use crate::condition::{CallerField, Condition, Literal, Operand, Operator, Relation, Root, Test};
use crate::keys;
use crate::yaml::{Node, Problem, Shape, closest};

pub(super) static CONDITION: Shape = Shape::Open(
    &CONDITION_KEYS,
    r"^(args|claims|caller|now)[.\[]",
    &Shape::Map(&TEST_KEYS),
);
const ONE: Shape = Shape::Either(&[Shape::Text, Shape::Map(&REF_KEYS)]);
const SEVERAL: Shape = Shape::Either(&[Shape::List(&Shape::Text), Shape::Map(&REF_KEYS)]);

keys! {
    CONDITION_KEYS {
        any_of: List(&CONDITION), "At least one of these conditions holds.";
        all_of: List(&CONDITION), "Each of these conditions holds.";
        not: CONDITION, "This condition is false. If it is unknown, so is this.";
    }
    TEST_KEYS {
        eq: ONE, "Equals this value.";
        ne: ONE, "Does not equal this value.";
        in: SEVERAL, "Is one of these values.";
        not_in: SEVERAL, "Is none of these values.";
        gt: ONE, "Is above this number or time of day.";
        gte: ONE, "Is at least this number or time of day.";
        lt: ONE, "Is below this number or time of day.";
        lte: ONE, "Is at most this number or time of day.";
        prefix: SEVERAL, "Starts with one of these.";
        suffix: SEVERAL, "Ends with one of these.";
        max_length: Either(&[Number, Map(&REF_KEYS)]), "Has at most so many code points or elements.";
        exists: Flag, "Is present and not null; or, with `false`, is not.";
        contains: ONE, "Is a list with this element, or a string with this substring.";
        matches: Text, "Matches this regular expression as a whole.";
        under: SEVERAL, "Is an absolute path in one of these folders. Symlinks are not seen.";
        host_in: SEVERAL, "Is an http or https URL on one of these hosts; `*.` is every subdomain.";
        all: Map(&TEST_KEYS), "For a path with `[*]`: every element passes these operators.";
        any: Map(&TEST_KEYS), "For a path with `[*]`: some element passes these operators.";
        default: List(&Text), "Stands in for an absent or null value.";
        optional: Flag, "Absence counts in the caller's favour.";
        as: Word(&["number"]), "Also reads a decimal string as a number.";
        ignore_case: Flag, "Compares text in any letter case.";
    }
}

impl Loader {
    pub(super) fn condition(&mut self, node: &Node<'_>) -> Result<Condition, Problem> {
        let entries = node.entries()?;
        if entries.is_empty() {
            return Err(node.problem("there is no condition here"));
        }
        let entry = |(key, value): &(Node<'_>, Node<'_>)| match key.text()? {
            "any_of" => value
                .each(|branch| self.condition(branch))
                .map(Condition::AnyOf),
            "all_of" => value
                .each(|branch| self.condition(branch))
                .map(Condition::AllOf),
            "not" => Ok(Condition::Not(Box::new(self.condition(value)?))),
            word if !word.contains('.')
                && closest(word, ["any_of", "all_of"].into_iter()).is_some() =>
            {
                Err(key
                    .problem(format!("unknown key `{word}`"))
                    .suggest(word, ["any_of", "all_of"].into_iter()))
            }
            _ => Ok(Condition::Test(Box::new(self.test(key, value)?))),
        };
        entries
            .iter()
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Condition::AllOf)
    }

    fn test(&mut self, key: &Node<'_>, node: &Node<'_>) -> Result<Test, Problem> {
        let path = Path::read(key)?;
        if !node.is_map() {
            let example = node
                .text()
                .map_or_else(|_| "in: [...]".to_owned(), |text| format!("eq: {text}"));
            return Err(node
                .problem("expected an operator")
                .hint(format!("write `{{ {example} }}`")));
        }
        let outer = node.fields(&TEST_KEYS)?;
        let inner = match (outer.get("all"), outer.get("any"), path.has_each()) {
            (None, None, false) => None,
            (Some(inner), None, true) | (None, Some(inner), true) => Some(inner),
            (.., true) => {
                return Err(key
                    .problem("a path with `[*]` takes either `all:` or `any:`")
                    .hint("write `{ all: { gt: 0 } }`"));
            }
            (.., false) => {
                return Err(key
                    .problem("`all` and `any` need a path with `[*]`")
                    .hint(format!("write `{}[*]`", path.as_str())));
            }
        };
        let inner_fields = inner.map(|inner| inner.fields(&TEST_KEYS)).transpose()?;
        // A modifier may stand beside `all:` or inside it.
        let modifier = |name| {
            inner_fields
                .as_ref()
                .and_then(|inner| inner.get(name))
                .or(outer.get(name))
        };
        let flag = |name| modifier(name).map_or(Ok(false), Node::flag);
        let mut test = Test {
            any: outer.get("any").is_some(),
            operators: Vec::new(),
            default: None,
            optional: flag("optional")?,
            as_number: modifier("as")
                .map(|node| node.one_of("type", &["number"]))
                .transpose()?
                .is_some(),
            ignore_case: flag("ignore_case")?,
            may_name_path: false,
            case_insensitive: None,
            path,
        };
        if let Some(default) = modifier("default") {
            if test.optional {
                return Err(default
                    .problem("`default` and `optional` both say what absence means")
                    .hint("keep one"));
            }
            if default.is_list() && test.path.ends_with_each() {
                return Err(default
                    .problem("with `[*]`, `default` stands in for one element")
                    .hint("to let the list be absent, write `optional: true`"));
            }
            let list = || {
                default
                    .items()?
                    .iter()
                    .map(|item| literal(&test, item))
                    .collect::<Result<_, _>>()
            };
            test.default = Some(if default.is_list() {
                Literal::List(list()?)
            } else {
                literal(&test, default)?
            });
        }
        let is_modifier = |name| matches!(name, "default" | "optional" | "as" | "ignore_case");
        for (key, _) in if inner.is_some() {
            node.entries()?
        } else {
            &[]
        } {
            if !is_modifier(key.text()?) && !matches!(key.text()?, "all" | "any") {
                return Err(key.problem("with `[*]`, operators go inside `all:` or `any:`"));
            }
        }
        for (key, operand) in inner.unwrap_or(node).entries()? {
            if !is_modifier(key.text()?) {
                let operator = self.operator(&test, key, operand)?;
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
        let fits = match test.path.root {
            Root::Weekday => matches!(name, "eq" | "ne" | "in" | "not_in"),
            Root::Time => matches!(name, "gt" | "gte" | "lt" | "lte" | "eq" | "ne"),
            Root::Caller(field) if field.is_list() && !test.path.has_each() => {
                matches!(name, "contains" | "exists" | "max_length")
            }
            Root::Caller(_) => test.as_number || !matches!(name, "gt" | "gte" | "lt" | "lte"),
            Root::Arguments | Root::Claims => true,
        };
        let misfit = || {
            let problem = key.problem(format!(
                "`{name}` cannot be used on `{}` here",
                test.path.as_str()
            ));
            match test.path.root {
                Root::Caller(CallerField::Roles) => problem.hint(
                    "write `{ contains: ROLE }`, or `caller.roles[*]: { any: { in: [...] } }`",
                ),
                _ => problem,
            }
        };
        match (
            name,
            Relation::NAMED.iter().find(|(known, _)| *known == name),
        ) {
            _ if !fits => Err(misfit()),
            ("exists", _) => operand.flag().map(Operator::Exists),
            ("matches", _) => self.regex(operand, test.ignore_case).map(Operator::Matches),
            (_, Some((_, relation))) if operand.is_map() => {
                Ok(Operator::Relate(*relation, reference(operand)?))
            }
            (_, Some((_, relation))) => Ok(Operator::Relate(
                *relation,
                Operand::Literal(constant(test, *relation, operand)?),
            )),
            (_, None) => Err(misfit()),
        }
    }

    fn regex(&mut self, node: &Node<'_>, ignore_case: bool) -> Result<Regex, Problem> {
        let key = (node.text()?.to_owned(), ignore_case);
        if let Some(regex) = self.regexes.get(&key) {
            return Ok(regex.clone());
        }
        let build = |pattern: &str| {
            RegexBuilder::new(pattern)
                .dot_matches_new_line(true)
                .case_insensitive(ignore_case)
                .build()
        };
        // Built alone first, so that a stray `)` cannot escape the anchors.
        let regex = build(&key.0)
            .and_then(|_| build(&format!(r"\A(?:{})\z", key.0)))
            .map_err(|error| {
                let error = error.to_string();
                let cause = error
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                node.problem(format!("this is not a regular expression: {cause}"))
            })?;
        self.regexes.insert(key, regex.clone());
        Ok(regex)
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
    start
        .zip(bounds([Relation::Below, Relation::AtMost]).min())
        .is_some_and(|(start, end)| end < start)
}
