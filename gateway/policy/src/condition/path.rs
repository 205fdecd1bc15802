//! Paths such as `args.items[*].amount` and `caller.user`.

use crate::key_path::{Step, parse_steps};
use crate::yaml::{Node, Problem, closest};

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
    Result,
    /// The element of a list that `keep` is judging.
    Item,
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
    Labels,
}

impl CallerField {
    pub(crate) fn is_list(self) -> bool {
        matches!(self, Self::Roles | Self::Delegation | Self::Labels)
    }
}

const ROOT_NAMES: [&str; 5] = ["args", "claims", "caller", "now", "result"];
const FIXED_PATHS: [(&str, Root); 10] = [
    ("caller.user", Root::Caller(CallerField::User)),
    ("caller.client", Root::Caller(CallerField::Client)),
    ("caller.agent", Root::Caller(CallerField::Agent)),
    ("caller.workload", Root::Caller(CallerField::Workload)),
    ("caller.roles", Root::Caller(CallerField::Roles)),
    ("caller.issuer", Root::Caller(CallerField::Issuer)),
    ("caller.delegation", Root::Caller(CallerField::Delegation)),
    ("caller.labels", Root::Caller(CallerField::Labels)),
    ("now.weekday", Root::Weekday),
    ("now.time", Root::Time),
];

#[derive(Clone, Debug)]
pub struct Path {
    pub(crate) text: String,
    pub(crate) root: Root,
    pub(crate) steps: Vec<Step>,
}

impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        self.root == other.root && self.steps == other.steps
    }
}

impl Path {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self, Problem> {
        let text = node.text()?;
        let root_end = text.find(['.', '[']).unwrap_or(text.len());
        let (start, rest) = text.split_at_checked(root_end).unwrap_or_default();
        let (root, steps) = match start {
            "args" => (Root::Arguments, json_steps(node, text, rest)?),
            "claims" => (Root::Claims, json_steps(node, text, rest)?),
            "caller" | "now" => fixed_path(node, text)?,
            "result" => (Root::Result, result_steps(node, text, rest)?),
            "item" => (Root::Item, result_steps(node, text, rest)?),
            _ => {
                let guess = match closest(start, ROOT_NAMES.into_iter()) {
                    Some(root) => format!("{root}{rest}"),
                    None => format!("args.{text}"),
                };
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

    /// All of a call's arguments, which only `finds` can test.
    pub(crate) fn of_all_arguments() -> Self {
        Self {
            text: "args".to_owned(),
            root: Root::Arguments,
            steps: Vec::new(),
        }
    }

    pub(crate) fn of_argument(name: &str) -> Self {
        Self {
            text: format!("args.{name}"),
            root: Root::Arguments,
            steps: vec![Step::Key(name.to_owned())],
        }
    }

    /// Reads back the text of a `caller.` or `claims.` path.
    pub(crate) fn of_token(text: &str) -> Option<Self> {
        let (root, steps) = match FIXED_PATHS.iter().find(|(name, _)| *name == text) {
            Some((_, root)) => (*root, Vec::new()),
            None => (Root::Claims, parse_steps(text.strip_prefix("claims")?)?),
        };
        Some(Self {
            text: text.to_owned(),
            root,
            steps,
        })
    }

    /// Reads back the text of an `args.` path.
    pub(crate) fn of_argument_text(text: &str) -> Option<Self> {
        Some(Self {
            text: text.to_owned(),
            root: Root::Arguments,
            steps: parse_steps(text.strip_prefix("args")?)?,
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

    /// Whether the path can lead to several values.
    pub(crate) fn has_each(&self) -> bool {
        let is_plural = |step: &Step| matches!(step, Step::Each | Step::Descendant(_));
        self.steps.iter().any(is_plural)
    }

    pub(crate) fn reads_result(&self) -> bool {
        matches!(self.root, Root::Result | Root::Item)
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

    /// The keys that lead to an argument, if the path has no other steps.
    pub(crate) fn argument_keys(&self) -> Option<Vec<&str>> {
        let keys = self.steps.iter().map(|step| match step {
            Step::Key(name) if self.root == Root::Arguments => Some(name.as_str()),
            _ => None,
        });
        keys.collect()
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
}

/// The steps in `rest`, which is what follows `args` or `claims` in `text`.
fn json_steps(node: &Node<'_>, text: &str, rest: &str) -> Result<Vec<Step>, Problem> {
    let is_descendant = |step: &Step| matches!(step, Step::Descendant(_));
    match parse_steps(rest) {
        Some(steps)
            if matches!(steps.first(), Some(Step::Key(_))) && !steps.iter().any(is_descendant) =>
        {
            Ok(steps)
        }
        _ => Err(node
            .problem(format!("`{text}` is not a path"))
            .hint("write keys as `args.a.b`, `args.list[*].b` or `claims[\"odd.key\"]`")),
    }
}

/// The steps in `rest`, which is what follows `result` or `item` in `text`. There may be none.
fn result_steps(node: &Node<'_>, text: &str, rest: &str) -> Result<Vec<Step>, Problem> {
    parse_steps(rest).ok_or_else(|| {
        node.problem(format!("`{text}` is not a path"))
            .hint("write keys as `result.a.b`, `result.list[*].b` or, at any depth, `result..b`")
    })
}

/// One of [`FIXED_PATHS`], with `[*]` if it is a list.
fn fixed_path(node: &Node<'_>, text: &str) -> Result<(Root, Vec<Step>), Problem> {
    let (name, steps) = match text.strip_suffix("[*]") {
        Some(list @ ("caller.roles" | "caller.delegation" | "caller.labels")) => {
            (list, vec![Step::Each])
        }
        _ => (text, Vec::new()),
    };
    if let Some((_, root)) = FIXED_PATHS.iter().find(|(known, _)| *known == name) {
        return Ok((*root, steps));
    }
    let problem = node.problem(format!("unknown path `{text}`"));
    Err(problem.suggest(text, FIXED_PATHS.iter().map(|(name, _)| *name)))
}
