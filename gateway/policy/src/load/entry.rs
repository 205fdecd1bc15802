//! Loading the entries of `results`, `labels` and `known`.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::condition::{CONDITION, Stage};
use super::limit::keyed_by;
use super::matcher::{MATCHERS, matchers};
use super::targets::{ANNOTATION_KEYS, NO_TARGET_HINT, Purpose};
use super::{Loader, message, name};
use crate::condition::{Condition, Root};
use crate::entry::{Action, Entry, KnownSource, Label, PathEdit, ResultEntry};
use crate::keys;
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::yaml::{Fields, Node, Problem, Shape};
use crate::{BucketKey, Path};

const RESULT_PATHS: Shape = Shape::List(&Shape::Like(r"^result($|[.\[])"));
const VALUE_PATHS: Shape = Shape::List(&Shape::Like(r"^(result|item)($|[.\[])"));
const NARROWING: Shape = Shape::List(&Shape::Either(&[
    Shape::Word(&["agent", "client"]),
    Shape::Like(r"^(claims|caller)[.\[]"),
]));

keys! {
    pub(super) RESULT_KEYS {
        name (required): Text, "The entry's name, which refusals and the audit trail show.";
        tools: List(&Text), "The tools whose results the entry judges; `*` and `?` are wildcards.";
        prompts: List(&Text), "The prompts that the entry judges.";
        resources: List(&Text), "The URIs whose contents the entry judges; `{name}` binds `args.name`.";
        methods: List(&Text), "The extension methods whose results the entry judges.";
        annotations: Map(&ANNOTATION_KEYS), "The entry judges the pinned tools that have these annotations.";
        when: CONDITION, "The entry applies unless this condition is false for the call.";
        remove: RESULT_PATHS, "The paths to remove from the result; `result..key` is that key at any depth.";
        mask: RESULT_PATHS, "The paths whose letters and digits become `*`.";
        max_items: Named(&Count), "For the path of a list, the most elements that the caller gets.";
        keep: Named(&CONDITION), "For the path of a list, the condition that an element must meet to stay. It reads the element as `item`.";
        optional: Flag, "With `true`, a result may lack the lists that `keep` names.";
        require: CONDITION, "Unless this condition is true, the whole result is withheld.";
        redact: MATCHERS, "The detectors whose matches are replaced, in every string.";
        authorizer: Text, "The authorizer that must permit the result. Otherwise the whole result is withheld.";
        message: Text, "What the caller is told if the result is withheld.";
    }
    pub(super) LABEL_KEYS {
        name (required): Text, "The label, as `caller.labels` has it on every server.";
        tools: List(&Text), "The tools that give the label; `*` and `?` are wildcards.";
        prompts: List(&Text), "The prompts that give the label.";
        resources: List(&Text), "The URIs that give the label; `{name}` binds `args.name`.";
        methods: List(&Text), "The extension methods that give the label.";
        annotations: Map(&ANNOTATION_KEYS), "The pinned tools that have these annotations give the label.";
        when: CONDITION, "The label is given unless this condition is false. It may read `result.`.";
        expires: Duration = "24h", "How long the label lasts after it was last given.";
        per: NARROWING = "[]", "The label holds only for the user's calls that have the same values of these. Default {default}: all of the user's agents.";
    }
    pub(super) KNOWN_KEYS {
        name (required): Text, "The set, as the operator `known` names it on every server.";
        tools: List(&Text), "The tools whose results are trusted; `*` and `?` are wildcards.";
        prompts: List(&Text), "The prompts that are trusted.";
        resources: List(&Text), "The URIs whose contents are trusted; `{name}` binds `args.name`.";
        methods: List(&Text), "The extension methods whose results are trusted.";
        annotations: Map(&ANNOTATION_KEYS), "The pinned tools that have these annotations are trusted.";
        each: Text, "The path of a list. `when` and `values` then read each of its elements as `item`.";
        when: CONDITION, "Values are added only if this condition is true. It may read `result.`.";
        values (required): VALUE_PATHS, "The paths of the values to add.";
        finds: MATCHERS, "The set gets only what these detectors find in those values.";
        expires: Duration = "24h", "How long a value stays known after it was last seen.";
        per: NARROWING = "[]", "The values are known only to the user's calls that have the same values of these. Default {default}: all of the user's agents.";
    }
}

impl Loader {
    pub(super) fn result_entry(
        &mut self,
        node: &Node<'_>,
        zone: &TimeZone,
    ) -> Result<Rule, Problem> {
        let fields = node.fields(&RESULT_KEYS)?;
        let name = self.unique_name("entry under `results`", &fields)?;
        let targets = self.entry_targets(&name, node, &fields, Purpose::Restrict)?;
        let entry = ResultEntry {
            edits: self.path_edits(&fields)?,
            require: fields.read("require", |node| self.result_condition(node, Stage::Result))?,
            redact: fields.read("redact", matchers)?.unwrap_or_default(),
            external_check: fields.read("authorizer", |_| self.external_check(&name, &fields))?,
            optional: fields.flag("optional")?,
            message: message(&fields)?,
        };
        if !entry.needs_json() && entry.redact.is_empty() && entry.external_check.is_none() {
            let problem = node.problem(format!("`{name}` does nothing to a result"));
            return Err(problem.hint(
                "add `remove`, `mask`, `max_items`, `keep`, `require`, `redact` or `authorizer`",
            ));
        }
        if let (Some(key), None) = (fields.key("optional"), fields.key("keep")) {
            return Err(key.problem("`optional` has no meaning without `keep`"));
        }
        let mut late_reads = Vec::new();
        for edit in &entry.edits {
            if let Action::Keep(condition) = &edit.action {
                late_reads.extend(super::rule::reads(condition));
            }
        }
        late_reads.extend(entry.require.iter().flat_map(super::rule::reads));
        let effect = Effect::OnResult(Entry::Result(entry).into());
        let rule = self.conditional(Rule::new(&name, effect, targets, zone), &fields)?;
        // An entry's `reads` lists only the values that must be kept until the result comes.
        Ok(Rule {
            reads: late_reads,
            ..rule
        })
    }

    pub(super) fn label_entry(
        &mut self,
        node: &Node<'_>,
        zone: &TimeZone,
    ) -> Result<Rule, Problem> {
        let fields = node.fields(&LABEL_KEYS)?;
        let label = Label {
            name: name(&fields)?,
            expires: fields.value("expires")?,
            per: narrowing(&fields)?,
        };
        let name = label.name.clone();
        let targets = self.entry_targets(&name, node, &fields, Purpose::Restrict)?;
        let effect = Effect::OnResult(Entry::Label(Arc::new(label)).into());
        let rule = Rule::new(&name, effect, targets, zone);
        self.conditional_on_result(rule, &fields, Stage::Result)
    }

    pub(super) fn known_entry(
        &mut self,
        node: &Node<'_>,
        zone: &TimeZone,
    ) -> Result<Rule, Problem> {
        let fields = node.fields(&KNOWN_KEYS)?;
        let name = name(&fields)?;
        let targets = self.entry_targets(&name, node, &fields, Purpose::Grant)?;
        let each = fields.read("each", |node| self.list_path(node))?;
        let stage = each.clone().map_or(Stage::Result, Stage::Item);
        let values = fields.need("values")?.each(|node| match &each {
            Some(list) => self.item_path(node, list),
            None => self.result_path(node),
        })?;
        let source = KnownSource {
            name: name.clone(),
            expires: fields.value("expires")?,
            per: narrowing(&fields)?,
            each,
            values,
            finds: fields.read("finds", matchers)?.unwrap_or_default(),
            is_in_baseline: self.file < self.baseline,
        };
        let disagrees = |other: &Rule| match other.entry() {
            Some(Entry::Known(other)) => other.name == name && other.per != source.per,
            _ => false,
        };
        if self.entries.iter().any(disagrees) {
            return Err(fields
                .need("name")?
                .problem("entries of one name add to one set, so their `per` must agree"));
        }
        let effect = Effect::OnResult(Entry::Known(Arc::new(source)).into());
        self.conditional_on_result(Rule::new(&name, effect, targets, zone), &fields, stage)
    }

    fn entry_targets(
        &mut self,
        name: &str,
        node: &Node<'_>,
        fields: &Fields<'_, '_>,
        purpose: Purpose,
    ) -> Result<Vec<Pattern>, Problem> {
        self.targets(fields, purpose)?.ok_or_else(|| {
            node.problem(format!("`{name}` has no target"))
                .hint(NO_TARGET_HINT)
        })
    }

    fn path_edits(&mut self, fields: &Fields<'_, '_>) -> Result<Vec<PathEdit>, Problem> {
        let mut edits = Vec::new();
        for (key, condition) in fields.read("keep", Node::entries)?.unwrap_or_default() {
            let path = self.list_path(key)?;
            let stage = Stage::Item(path.clone());
            let action = Action::Keep(self.result_condition(condition, stage)?);
            edits.push(PathEdit { path, action });
        }
        for (key, count) in fields.read("max_items", Node::entries)?.unwrap_or_default() {
            let path = self.list_path(key)?;
            let action = Action::MaxItems(count.count()?);
            edits.push(PathEdit { path, action });
        }
        for node in fields.list("remove")? {
            let path = self.result_path(node)?;
            if path.steps.is_empty() {
                let problem = node.problem("this would remove the whole result");
                return Err(problem.hint("name a key in it, or deny the call"));
            }
            let action = Action::Remove;
            edits.push(PathEdit { path, action });
        }
        for node in fields.list("mask")? {
            let path = self.result_path(node)?;
            let action = Action::Mask;
            edits.push(PathEdit { path, action });
        }
        Ok(edits)
    }

    fn result_path(&mut self, node: &Node<'_>) -> Result<Path, Problem> {
        let path = read_result_path(node)?;
        self.review_result_path(node, &path, &[]);
        Ok(path)
    }

    /// A path into an element of `list`. A path into the whole result is refused, since it would let
    /// one trusted element vouch for the values of the others.
    fn item_path(&mut self, node: &Node<'_>, list: &Path) -> Result<Path, Problem> {
        let path = Path::read(node)?;
        if path.root != Root::Item {
            return Err(node.problem("beside `each`, expected a path that starts with `item`"));
        }
        self.at_stage(Stage::Item(list.clone()), |loader| {
            loader.review_result_path(node, &path, &[]);
        });
        Ok(path)
    }

    fn list_path(&mut self, node: &Node<'_>) -> Result<Path, Problem> {
        let path = read_result_path(node)?;
        if let Some(list) = path.as_str().strip_suffix("[*]") {
            let problem = node.problem("expected the path of a list, and not of its elements");
            return Err(problem.hint(format!("write `{list}`")));
        }
        self.review_result_path(node, &path, &["array"]);
        Ok(path)
    }

    /// A condition that is evaluated when the result comes, by which time no history is at hand.
    fn result_condition(&mut self, node: &Node<'_>, stage: Stage) -> Result<Condition, Problem> {
        let condition = self.at_stage(stage, |loader| loader.condition(node))?;
        reject_history(node, &condition)?;
        Ok(condition)
    }

    /// Gives `rule` a `when` that may read the result.
    fn conditional_on_result(
        &mut self,
        rule: Rule,
        fields: &Fields<'_, '_>,
        stage: Stage,
    ) -> Result<Rule, Problem> {
        let mut rule = self.at_stage(stage, |loader| loader.conditional(rule, fields))?;
        if rule.when.reads_result() {
            reject_history(fields.need("when")?, &rule.when)?;
        } else {
            rule.reads.clear();
        }
        Ok(rule)
    }
}

fn reject_history(node: &Node<'_>, condition: &Condition) -> Result<(), Problem> {
    if !condition.has_test(|test| test.reads_history) {
        return Ok(());
    }
    Err(node
        .problem("a condition on a result cannot read labels or known values")
        .hint("test those in a `when` that reads only the call"))
}

fn read_result_path(node: &Node<'_>) -> Result<Path, Problem> {
    let text = node.text()?;
    if !text.starts_with("result") {
        let problem = node.problem("expected a path that starts with `result`");
        return Err(problem.hint(format!(
            "write `result.{text}`, or at any depth `result..{text}`"
        )));
    }
    let path = Path::read(node)?;
    if path.root != Root::Result {
        return Err(node.problem("expected a path that starts with `result`"));
    }
    Ok(path)
}

fn narrowing(fields: &Fields<'_, '_>) -> Result<BucketKey, Problem> {
    let per = keyed_by(fields)?;
    if per.tool {
        return Err(fields
            .need("per")?
            .problem("history is narrowed by `agent`, `client` or a claim"));
    }
    Ok(per)
}
