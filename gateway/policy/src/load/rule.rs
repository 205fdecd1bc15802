//! Loading one entry of `rules`.

use jiff::tz::TimeZone;

use super::condition::CONDITION;
use super::obligation::{APPROVER_KEYS, approval};
use super::targets::{ANNOTATION_KEYS, NO_TARGET_HINT, Purpose};
use super::{Loader, message, scope};
use crate::condition::{Condition, Root};
use crate::keys;
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::yaml::{Fields, Node, Problem};
use crate::{Kind, Path, Scope};

const EFFECTS: &[&str] = &["allow", "deny", "require_approval", "external_authz"];

keys! {
    pub(super) RULE_KEYS {
        name (required): Text, "The rule's name, which refusals and the audit trail show.";
        effect (required): Word(EFFECTS), "What the rule does to a call. Only `allow` grants a call, and the other effects restrict it.";
        tools: List(&Text), "The tools that the rule judges; `*` and `?` are wildcards.";
        prompts: List(&Text), "The prompts that the rule judges.";
        resources: List(&Text), "The URIs that the rule judges; `{name}` binds `args.name`.";
        methods: List(&Text), "The extension methods that the rule judges.";
        annotations: Map(&ANNOTATION_KEYS), "The rule judges the pinned tools that have these annotations.";
        scopes: List(&Text), "For an allow: the scopes that the token must have, all of them.";
        when: CONDITION, "The rule's condition: paths with operators, all of which must hold, as in `args.amount: { gt: 0 }`.";
        only_args: List(&Text), "For an allow: the only arguments that the call may have.";
        message: Text, "What a refused caller is told. An allow's message is shown if the call fails only because of an argument.";
        timeout: Duration, "For an allow: a shorter deadline for the call.";
        patient_bound: Flag, "Whether `when` must tie an argument to the token's patient.";
        approvers: Map(&APPROVER_KEYS), "For `require_approval`: who may approve, as in `{ roles: [manager] }`.";
        expires: Duration = "1h", "For `require_approval`: how long a request stays open.";
        wait: Duration, "For `require_approval`: how long the gateway keeps a call waiting for the approval. Default: not at all.";
        authorizer: Text, "For `external_authz`: the name, under `authorizers`, of the decision point to ask.";
    }
}

impl Loader {
    pub(super) fn rule(&mut self, node: &Node<'_>, timezone: &TimeZone) -> Result<Rule, Problem> {
        let fields = node.fields(&RULE_KEYS)?;
        let name = self.unique_name("rule", &fields)?;
        let effect = effect(self, &name, &fields)?;
        let purpose = match effect {
            Effect::Allow => Purpose::Grant,
            _ => Purpose::Restrict,
        };
        let Some(targets) = self.targets(&fields, purpose)? else {
            let problem = node.problem(format!("the rule `{name}` has no target"));
            return Err(problem.hint(NO_TARGET_HINT));
        };
        let mut rule = Rule {
            scopes: scopes(&fields)?,
            message: message(&fields)?,
            timeout: fields.optional("timeout")?,
            ..self.conditional(Rule::new(&name, effect, targets, timezone), &fields)?
        };
        self.add_only_arguments(&mut rule, &fields)?;
        self.review_message(&rule, &fields);
        self.review_sql_use(&rule, &fields);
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

/// The rule's effect. A key that only another effect has is an error.
fn effect(loader: &mut Loader, name: &str, fields: &Fields<'_, '_>) -> Result<Effect, Problem> {
    let effect = match fields.need("effect")?.one_of("effect", EFFECTS)? {
        "allow" => Effect::Allow,
        "deny" => Effect::Deny,
        "external_authz" => Effect::ExternalAuthz(loader.external_check(name, fields)?),
        _ => Effect::RequireApproval(approval(name, fields)?.into()),
    };
    let inapplicable_keys: &[&str] = match effect {
        Effect::Allow => &["approvers", "expires", "wait"],
        Effect::Deny | Effect::ExternalAuthz(_) => &[
            "scopes",
            "only_args",
            "timeout",
            "patient_bound",
            "approvers",
            "expires",
            "wait",
        ],
        _ => &["scopes", "only_args", "timeout", "patient_bound"],
    };
    let stray_authorizer = fields
        .key("authorizer")
        .filter(|_| !matches!(effect, Effect::ExternalAuthz(_)));
    if let Some(key) = inapplicable_keys
        .iter()
        .find_map(|key| fields.key(key))
        .or(stray_authorizer)
    {
        return Err(key.problem(format!("`{}` has no meaning with this effect", key.text()?)));
    }
    Ok(effect)
}

/// The rule's scopes without repeats, since the nearest rule is the one that lacks the fewest.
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

/// The arguments and claims that a condition reads, each once.
pub(super) fn reads(when: &Condition) -> Vec<Path> {
    let mut paths = Vec::new();
    when.visit_tests(&mut |test| {
        for path in test.paths() {
            if matches!(path.root, Root::Arguments | Root::Claims) && !paths.contains(path) {
                paths.push(path.clone());
            }
        }
    });
    paths
}

/// Checks that a rule about resources alone reads no argument but its templates' variables.
fn check_variables(rule: &Rule, fields: &Fields<'_, '_>) -> Result<(), Problem> {
    let is_resource = |pattern: &Pattern| pattern.kind == Kind::Resource;
    if !rule.targets.iter().all(is_resource) {
        return Ok(());
    }
    let variables: Vec<_> = rule.targets.iter().flat_map(Pattern::variables).collect();
    for name in rule.reads.iter().filter_map(Path::argument) {
        if !variables.contains(&name) {
            let message =
                format!("`when` reads `args.{name}`, but no template here has `{{{name}}}`");
            let problem = fields.need("resources")?.problem(message);
            return Err(problem.suggest(name, variables.into_iter()));
        }
    }
    Ok(())
}

/// Checks that a rule for one patient ties an argument to the token's patient. A `patient/` scope
/// means that patient alone, and only the rule can enforce it.
fn check_patient(rule: &Rule, fields: &Fields<'_, '_>) -> Result<(), Problem> {
    let has_patient_scope = rule.scopes.iter().any(Scope::is_for_one_patient);
    let patient_bound = fields.optional("patient_bound")?;
    if !patient_bound.unwrap_or(has_patient_scope) {
        return Ok(());
    }
    let is_glob = |pattern: &&Pattern| pattern.kind != Kind::Resource && !pattern.is_exact();
    if let Some(glob) = rule.targets.iter().find(is_glob) {
        let message = format!("a rule for one patient cannot use the glob `{}`", glob.text);
        let hint = "name each one, since a new one might ignore the patient's id; \
            or say `patient_bound: false`";
        return Err(fields.need(glob.kind.key())?.problem(message).hint(hint));
    }
    if rule.when.binds_patient() {
        return Ok(());
    }
    let (key, claim) = if has_patient_scope {
        ("scopes", "asks for a `patient/` scope")
    } else {
        ("patient_bound", "is `patient_bound`")
    };
    let message = format!("this rule {claim}, but would allow any patient");
    let hint = "add `args.patient_id: { eq: { ref: claims.patient } }` to every branch of `when`, \
        or say `patient_bound: false`";
    Err(fields.need(key)?.problem(message).hint(hint))
}
