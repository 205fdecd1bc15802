use jiff::tz::TimeZone;

use super::condition::CONDITION;
use super::obligation::{APPROVER_KEYS, approval};
use super::targets::ANNOTATION_KEYS;
use super::{Loader, scope};
use crate::condition::{Condition, Root};
use crate::keys;
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::yaml::{Fields, Node, Problem};
use crate::{Kind, Path, Scope};

const EFFECTS: &[&str] = &["allow", "deny", "require_approval"];

keys! {
    pub(super) RULE_KEYS {
        name (required): Text, "Names the rule in refusals and in the audit trail.";
        effect (required): Word(EFFECTS), "Only `allow` grants; the other two take away.";
        tools: List(&Text), "The tools that it judges; `*` and `?` are wildcards.";
        prompts: List(&Text), "The prompts that it judges.";
        resources: List(&Text), "The URIs that it judges; `{name}` binds `args.name`.";
        methods: List(&Text), "The extension methods that it judges.";
        annotations: Map(&ANNOTATION_KEYS), "It judges the pinned tools that have these annotations.";
        scopes: List(&Text), "For an allow: the token needs all of these.";
        when: CONDITION, "Paths with operators, all of which must hold: `args.amount: { gt: 0 }`.";
        message: Text, "For a deny or an approval: what the caller is told.";
        timeout: Duration, "For an allow: shortens the call's deadline.";
        patient_bound: Flag, "Whether `when` must tie an argument to the token's patient.";
        approvers: Map(&APPROVER_KEYS), "For an approval: who may give it.";
        expires: Duration, "For an approval: how long a request stays open. Default 1h.";
        wait: Duration, "For an approval: how long a call is kept waiting for it. Default: not at all.";
    }
}

impl Loader {
    pub(super) fn rule(&mut self, node: &Node<'_>, timezone: &TimeZone) -> Result<Rule, Problem> {
        let fields = node.fields(&RULE_KEYS)?;
        let name = self.unique_name("rule", &fields)?;
        let (effect, inapplicable_keys): (_, &[&str]) =
            match fields.need("effect")?.one_of("effect", EFFECTS)? {
                "allow" => (Effect::Allow, &["message", "approvers", "expires", "wait"]),
                "deny" => (
                    Effect::Deny,
                    &[
                        "scopes",
                        "timeout",
                        "patient_bound",
                        "approvers",
                        "expires",
                        "wait",
                    ],
                ),
                _ => (
                    Effect::RequireApproval(approval(&name, &fields)?.into()),
                    &["scopes", "timeout", "patient_bound"],
                ),
            };
        if let Some(key) = inapplicable_keys.iter().find_map(|key| fields.key(key)) {
            return Err(key.problem(format!("`{}` has no meaning with this effect", key.text()?)));
        }
        let Some(targets) = self.targets(&fields)? else {
            let problem = node.problem(format!("the rule `{name}` has no target"));
            return Err(problem.hint(
                "add `tools`, `prompts`, `resources` or `methods`; `tools: [\"*\"]` is every tool",
            ));
        };
        let rule = Rule {
            scopes: scopes(&fields)?,
            message: fields
                .read("message", Node::text)?
                .map(|message| message.trim().to_owned()),
            timeout: fields.read("timeout", Node::duration)?,
            ..self.conditional(Rule::new(&name, effect, targets, timezone), &fields)?
        };
        check_patient(&rule, &fields)?;
        self.effects
            .insert(name, (self.file, fields.need("effect")?.span()));
        Ok(rule)
    }

    /// Gives `rule` the `when` among `fields`.
    pub(super) fn conditional(
        &mut self,
        rule: Rule,
        fields: &Fields<'_, '_>,
    ) -> Result<Rule, Problem> {
        let Some(when) = fields.read("when", |node| self.condition(node))? else {
            return Ok(rule);
        };
        let rule = Rule {
            reads: reads(&when),
            when,
            ..rule
        };
        check_variables(&rule, fields)?;
        Ok(rule)
    }
}

/// Each scope once, since the nearest rule is the one that lacks the fewest.
fn scopes(fields: &Fields<'_, '_>) -> Result<Vec<Scope>, Problem> {
    let mut scopes = Vec::new();
    for node in fields.list("scopes")? {
        let scope = scope(node)?;
        if !scopes.contains(&scope) {
            scopes.push(scope);
        }
    }
    Ok(scopes)
}

fn reads(when: &Condition) -> Vec<Path> {
    let mut paths = Vec::new();
    when.visit_tests(&mut |test| {
        for path in test
            .paths()
            .filter(|path| matches!(path.root, Root::Arguments | Root::Claims))
        {
            if !paths.contains(path) {
                paths.push(path.clone());
            }
        }
    });
    paths
}

/// A rule about resources alone has no arguments but its templates' variables.
fn check_variables(rule: &Rule, fields: &Fields<'_, '_>) -> Result<(), Problem> {
    if rule
        .targets
        .iter()
        .any(|pattern| pattern.kind != Kind::Resource)
    {
        return Ok(());
    }
    let variables: Vec<_> = rule.targets.iter().flat_map(Pattern::variables).collect();
    match rule
        .reads
        .iter()
        .filter_map(Path::argument)
        .find(|name| !variables.contains(name))
    {
        Some(name) => Err(fields
            .need("resources")?
            .problem(format!(
                "`when` reads `args.{name}`, but no template here has `{{{name}}}`"
            ))
            .suggest(name, variables.into_iter())),
        None => Ok(()),
    }
}

/// A `patient/` scope is for the token's patient, whom only the rule can tie to an argument.
fn check_patient(rule: &Rule, fields: &Fields<'_, '_>) -> Result<(), Problem> {
    let has_patient_scope = rule.scopes.iter().any(Scope::is_for_one_patient);
    if !fields
        .read("patient_bound", Node::flag)?
        .unwrap_or(has_patient_scope)
    {
        return Ok(());
    }
    let is_glob = |pattern: &&Pattern| pattern.kind != Kind::Resource && !pattern.is_exact();
    if let Some(glob) = rule.targets.iter().find(is_glob) {
        return Err(fields
            .need(glob.kind.key())?
            .problem(format!("a rule for one patient cannot use the glob `{}`", glob.text))
            .hint(
                "name each one, since a new one might ignore the patient's id; or say `patient_bound: false`",
            ));
    }
    if rule.when.binds_patient() {
        return Ok(());
    }
    let (key, claim) = if has_patient_scope {
        ("scopes", "asks for a `patient/` scope")
    } else {
        ("patient_bound", "is `patient_bound`")
    };
    Err(fields.need(key)?.problem(format!("this rule {claim}, but would allow any patient")).hint(
        "add `args.patient_id: { eq: { ref: claims.patient } }` to every branch of `when`, or say `patient_bound: false`",
    ))
}
