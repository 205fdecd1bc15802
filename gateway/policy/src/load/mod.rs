//! From YAML to a [`Policy`], or to every reason why not.

mod condition;
mod limit;
mod obligation;
mod operand;
mod review;
mod rule;
mod targets;

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use regex::Regex;

pub use review::Finding;
use review::Review;

use crate::condition::Root;
use crate::keys;
use crate::pins::Pins;
use crate::rule::{Effect, Rule};
use crate::target::{Index, Pattern};
use crate::yaml::{Fields, Node, Problem, Problems, Source};
use crate::{Budget, Exposure, Kind, Path, Policy, RateLimit, Scope};

const LISTINGS: &[&str] = &["usable", "granted"];

keys! {
    pub POLICY_KEYS {
        rules: List(&Map(&rule::RULE_KEYS)), "Whatever no rule allows is denied. Their order never matters.";
        rate_limits: List(&Map(&limit::RATE_LIMIT_KEYS)), "How often callers may call.";
        budgets: List(&Map(&obligation::BUDGET_KEYS)), "Caps on a count of calls, or on a sum, over time.";
        handles: List(&Map(&obligation::HANDLE_KEYS)), "Ids in results that only their receiver may use.";
        scope_implies: Named(&List(&Text)), "For a broad scope, the narrow ones that it covers.";
        listing: Word(LISTINGS), "`granted` also hides what lacks only a scope. Default usable.";
        timezone: Text, "The IANA zone of `now.` in this file. Default UTC.";
        audit: Map(&EXPOSURE_KEYS), "The values that the audit trail may keep.";
    }
    EXPOSURE_KEYS {
        reveal: List(&Like(r"^(args|claims)[.\[]")), "`args.` and `claims.` paths that are kept in clear.";
        mask: List(&Like(r"^(args|claims)[.\[]")), "`args.` and `claims.` paths that are kept masked.";
    }
}

#[derive(Default)]
struct Loader {
    rules: Vec<Rule>,
    implications: Vec<(Scope, Vec<Scope>)>,
    list_only_granted: bool,
    rate_limits: Vec<RateLimit>,
    budgets: Vec<Arc<Budget>>,
    pins: Option<Arc<Pins>>,
    /// Present when the policy is being checked rather than served.
    review: Option<Review>,
    /// Where each rule's `effect` stands, for what only the whole policy can tell: its file's place, and its span.
    effects: HashMap<String, (usize, Range<usize>)>,
    file: usize,
    /// How many of the first files hold for every server.
    baseline: usize,
    exposures: Vec<(Path, Exposure)>,
    /// Each name in use, with the kind of thing that it names.
    names: HashSet<(&'static str, String)>,
    regexes: HashMap<(String, bool), Regex>,
}

impl Policy {
    /// Compiles one server's policy files as one policy.
    pub fn compile(sources: &[Source]) -> Result<Self, Problems> {
        Self::compile_pinned(sources, None)
    }

    pub fn compile_pinned(sources: &[Source], pins: Option<Arc<Pins>>) -> Result<Self, Problems> {
        Self::compile_on_baseline(sources, 0, pins)
    }

    /// The first `baseline` files hold for every server, so they may hold back calls that this one never allows.
    pub fn compile_on_baseline(
        sources: &[Source],
        baseline: usize,
        pins: Option<Arc<Pins>>,
    ) -> Result<Self, Problems> {
        Self::load(
            sources,
            Loader {
                pins,
                baseline,
                ..Loader::default()
            },
        )
        .map(|(policy, _)| policy)
    }

    /// Finds the errors in files that are only ever part of a policy, whatever the rest may be.
    pub fn check_alone(sources: &[Source]) -> Result<(), Problems> {
        Loader {
            pins: Some(Arc::default()),
            ..Loader::default()
        }
        .files(sources)
        .map(drop)
    }

    /// What is wrong with a policy that loads.
    pub fn review(sources: &[Source], pins: Option<Arc<Pins>>) -> Result<Vec<Finding>, Problems> {
        let baseline = sources.len();
        Self::load(
            sources,
            Loader {
                pins,
                baseline,
                review: Some(Review::default()),
                ..Loader::default()
            },
        )
        .map(|(_, findings)| findings)
    }

    fn load(sources: &[Source], loader: Loader) -> Result<(Self, Vec<Finding>), Problems> {
        let Loader {
            mut rules,
            implications,
            list_only_granted,
            rate_limits,
            budgets,
            exposures,
            pins,
            review,
            effects,
            baseline,
            ..
        } = loader.files(sources)?;
        rules.sort_by(|left, right| left.name.cmp(&right.name));
        for rule in &mut rules {
            if !rule.grants()
                && rule
                    .targets
                    .iter()
                    .any(|pattern| pattern.variables().next().is_some())
            {
                let problem =
                    |error| Problem::new(format!("`{}` cannot be compiled: {error}", rule.name));
                rule.when.add_case_insensitive_tests().map_err(problem)?;
            }
        }
        let index = |kind: &Kind| {
            let patterns = rules.iter().zip(0..).flat_map(|(rule, place)| {
                rule.targets
                    .iter()
                    .zip(0..)
                    .map(move |(pattern, target)| (pattern, (place, target)))
            });
            Index::new(patterns.filter(|(pattern, _)| pattern.kind == *kind))
        };
        let indexes = Kind::ALL.iter().map(index).collect::<Result<_, _>>();
        let indexes = indexes
            .map_err(|error| Problem::new(format!("the rules cannot be indexed: {error}")))?;
        let policy = Self {
            rules,
            indexes,
            implications,
            list_only_granted,
            rate_limits,
            budgets,
            exposures,
            pins,
        };
        let at_effect = |rule: &Rule, message| match effects
            .get(&rule.name)
            .and_then(|(file, span)| Some((sources.get(*file)?, span)))
        {
            Some((source, span)) => Problem::at(source, span.clone(), message),
            None => Problem::new(message),
        };
        let approval_target = policy
            .rules
            .iter()
            .filter(|rule| matches!(rule.effect, Effect::RequireApproval(_)));
        let mut findings = Vec::new();
        for rule in approval_target
            .filter(|rule| !rule.targets.is_empty())
            .filter(|rule| {
                !rule
                    .targets
                    .iter()
                    .any(|target| policy.allows_any_of(target))
            })
        {
            let problem = at_effect(
                rule,
                format!("no `allow` rule is about the targets of `{}`", rule.name),
            )
            .hint("an approval only holds back a call that some `allow` grants");
            if effects
                .get(&rule.name)
                .is_none_or(|(file, _)| *file >= baseline)
            {
                return Err(problem.into());
            }
            findings.push(Finding {
                is_error: false,
                problem,
            });
        }
        let Some(review) = review else {
            return Ok((policy, Vec::new()));
        };
        findings.extend(review.findings);
        let permissive = policy
            .rules
            .iter()
            .filter(|rule| matches!(rule.effect, Effect::Allow | Effect::RequireApproval(_)));
        for (rule, deny) in permissive
            .filter_map(|rule| Some((rule, policy.overriding_deny(rule)?)))
            .take(100)
        {
            let problem = at_effect(
                rule,
                format!(
                    "`{}` can never apply, because `{}` always denies its targets",
                    rule.name, deny.name
                ),
            );
            findings.push(Finding {
                is_error: false,
                problem: problem.hint("a deny always wins; what no rule allows is denied anyway"),
            });
        }
        findings.dedup();
        Ok((policy, findings))
    }

    fn allows_any_of(&self, approval_target: &Pattern) -> bool {
        let grants = |rule: &Rule, pattern: &Pattern| {
            rule.grants()
                && pattern.kind == approval_target.kind
                && pattern.overlaps(approval_target, true)
        };
        let mut near = Vec::new();
        self.indexes
            .get(approval_target.kind as usize)
            .iter()
            .for_each(|index| index.add_candidates(&approval_target.text, &mut near));
        let near = near
            .into_iter()
            .filter_map(|(rule, _)| self.rules.get(rule as usize));
        near.chain(&self.rules)
            .any(|rule| rule.targets.iter().any(|pattern| grants(rule, pattern)))
    }
}

impl Loader {
    fn files(mut self, sources: &[Source]) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        for source in sources {
            problems.attempt(|| self.file(source));
            self.file += 1;
        }
        problems.or(self)
    }

    fn file(&mut self, source: &Source) -> Result<(), Problems> {
        let root = source.parse()?;
        let file = root.fields(&POLICY_KEYS)?;
        if root.entries()?.is_empty() {
            return Err(root
                .problem("this policy is empty")
                .hint("to deny everything, write `rules: []`")
                .into());
        }
        let mut problems = Problems::default();
        let timezone = problems
            .attempt(|| file.read("timezone", timezone))
            .flatten()
            .unwrap_or(TimeZone::UTC);
        problems.attempt(|| self.settings(&file));
        for node in problems.attempt(|| file.list("rules")).unwrap_or_default() {
            let rule = problems.attempt(|| self.rule(node, &timezone));
            self.rules.extend(rule);
        }
        for node in problems
            .attempt(|| file.list("rate_limits"))
            .unwrap_or_default()
        {
            let limit = problems.attempt(|| self.rate_limit(node));
            self.rate_limits.extend(limit);
        }
        for node in problems
            .attempt(|| file.list("budgets"))
            .unwrap_or_default()
        {
            let rule = problems.attempt(|| self.budget(node, &timezone));
            self.rules.extend(rule);
        }
        for node in problems
            .attempt(|| file.list("handles"))
            .unwrap_or_default()
        {
            let rules = problems.attempt(|| self.handle(node, &timezone));
            self.rules.extend(rules.into_iter().flatten());
        }
        problems.or(())
    }

    fn settings(&mut self, file: &Fields<'_, '_>) -> Result<(), Problem> {
        let listing = file.read("listing", |node| node.one_of("listing", LISTINGS))?;
        self.list_only_granted |= listing == Some("granted");
        for (broad, narrow) in file
            .read("scope_implies", Node::entries)?
            .unwrap_or_default()
        {
            self.implications.push((scope(broad)?, narrow.each(scope)?));
        }
        let Some(audit) = file.read("audit", |node| node.fields(&EXPOSURE_KEYS))? else {
            return Ok(());
        };
        for (key, exposure) in [("reveal", Exposure::Clear), ("mask", Exposure::Masked)] {
            for node in audit.list(key)? {
                let path = Path::read(node)?;
                if !matches!(path.root, Root::Arguments | Root::Claims) {
                    return Err(
                        node.problem("only `args.` and `claims.` paths can be revealed or masked")
                    );
                }
                self.exposures.push((path, exposure));
            }
        }
        Ok(())
    }

    fn unique_name(
        &mut self,
        what: &'static str,
        fields: &Fields<'_, '_>,
    ) -> Result<String, Problem> {
        let name = name(fields)?;
        if !self.names.insert((what, name.clone())) {
            let problem = fields
                .need("name")?
                .problem(format!("another {what} of this server is named `{name}`"));
            return Err(problem.hint("names identify decisions, so each is used once"));
        }
        Ok(name)
    }
}

fn name(fields: &Fields<'_, '_>) -> Result<String, Problem> {
    let node = fields.need("name")?;
    match node.text()? {
        name if name.trim().is_empty() || name.len() > 200 || name.contains(char::is_control) => {
            Err(node.problem("a name is one line of 1 to 200 bytes"))
        }
        name => Ok(name.to_owned()),
    }
}

fn scope(node: &Node<'_>) -> Result<Scope, Problem> {
    let scope = Scope::parse(node.text()?).map_err(|fault| node.problem(fault.to_string()))?;
    // A SMART scope's query may hold commas.
    match node
        .unquoted()
        .filter(|text| text.contains(',') && !text.contains('?'))
    {
        Some(text) => Err(node
            .problem(format!("`{text}` would be read as one scope"))
            .hint("list several as [a, b]; if it is one, put it in quotes")),
        None => Ok(scope),
    }
}

fn timezone(node: &Node<'_>) -> Result<TimeZone, Problem> {
    let (name, database) = (node.text()?, TimeZoneDatabase::bundled());
    database.get(name).map_err(|_| {
        let names: Vec<_> = database.available().collect();
        let guess = crate::yaml::closest(name, names.iter().map(|name| name.as_str()))
            .unwrap_or("Europe/Lisbon");
        node.problem(format!("unknown time zone `{name}`"))
            .hint(format!("use an IANA name, such as `{guess}`"))
    })
}
