//! From YAML to a [`Policy`](crate::Policy), or to every reason why not.

mod allow;
mod authorizer;
mod compile;
mod condition;
mod entry;
mod history;
mod limit;
mod matcher;
mod obligation;
mod observe;
mod operand;
mod reachability;
mod review;
mod review_result;
mod rule;
mod sql;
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
use crate::rule::Rule;
use crate::yaml::{Fields, Node, Problem, Problems, Source, closest};
use crate::{AuthorizerUse, Budget, Exposure, HistoryRead, Path, RateLimit, Scope};

keys! {
    pub POLICY_KEYS {
        rules: List(&Map(&rule::RULE_KEYS)), "The rules that decide each call. A call that no rule allows is denied, and the rules' order never matters.";
        rate_limits: List(&Map(&limit::RATE_LIMIT_KEYS)), "How often callers may call.";
        budgets: List(&Map(&obligation::BUDGET_KEYS)), "Caps on a count of calls, or on a sum, over time.";
        handles: List(&Map(&obligation::HANDLE_KEYS)), "Ids in results that only their receiver may use.";
        results: List(&Map(&entry::RESULT_KEYS)), "Entries that take data out of a result, or withhold it.";
        labels: List(&Map(&entry::LABEL_KEYS)), "The calls that leave a mark on their user, for rules to read.";
        known: List(&Map(&entry::KNOWN_KEYS)), "The results from which values are trusted, for rules to read.";
        scope_implies: Named(&List(&Text)), "For a broad scope, the narrow ones that it covers.";
        listing: Word(&["usable", "granted"]) = "usable", "What a caller's lists show. `granted` also hides what the caller could use with a further scope.";
        timezone: Text = "UTC", "The IANA time zone in which this file's conditions read `now.`.";
        audit: Map(&EXPOSURE_KEYS), "The values that the audit trail may keep.";
    }
    EXPOSURE_KEYS {
        reveal: List(&Like(r"^(args|claims)[.\[]")), "`args.` and `claims.` paths that are kept in clear.";
        mask: List(&Like(r"^(args|claims)[.\[]")), "`args.` and `claims.` paths that are kept masked.";
    }
}

/// What has been read from a policy's files so far.
#[derive(Default)]
struct Loader {
    rules: Vec<Rule>,
    entries: Vec<Rule>,
    history_reads: Vec<HistoryRead>,
    reads_history: bool,
    authorizer_uses: Vec<AuthorizerUse>,
    /// When the condition that is being read will be evaluated.
    stage: condition::Stage,
    /// Whether an entry of `results`, `labels` or `known` is being read.
    is_in_entry: bool,
    implications: Vec<(Scope, Vec<Scope>)>,
    list_only_granted: bool,
    rate_limits: Vec<RateLimit>,
    budgets: Vec<Arc<Budget>>,
    pins: Option<Arc<Pins>>,
    /// The review's findings, present when the policy is being checked rather than served.
    review: Option<Review>,
    /// The file and span of each rule's `effect`, for problems that only the whole policy shows.
    effects: HashMap<String, (usize, Range<usize>)>,
    /// The position of the file that is being read.
    file: usize,
    /// How many of the first files apply to every server.
    baseline: usize,
    exposures: Vec<(Path, Exposure)>,
    /// Each name in use, with the kind of thing that it names.
    names: HashSet<(&'static str, String)>,
    regexes: HashMap<(String, bool), Regex>,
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
        // After a bad zone the load has failed, and any zone will do for finding further problems.
        let timezone = problems
            .attempt(|| file.read_or_default("timezone", timezone))
            .unwrap_or(TimeZone::UTC);
        problems.attempt(|| self.settings(&file));
        let list =
            |problems: &mut Problems, key| problems.attempt(|| file.list(key)).unwrap_or_default();
        for node in list(&mut problems, "rules") {
            if let Some(rule) = problems.attempt(|| self.rule(node, &timezone)) {
                self.rules.push(rule);
            }
        }
        for node in list(&mut problems, "rate_limits") {
            if let Some(limit) = problems.attempt(|| self.rate_limit(node)) {
                self.rate_limits.push(limit);
            }
        }
        for node in list(&mut problems, "budgets") {
            if let Some(rule) = problems.attempt(|| self.budget(node, &timezone)) {
                self.rules.push(rule);
            }
        }
        for node in list(&mut problems, "handles") {
            if let Some(rules) = problems.attempt(|| self.handle(node, &timezone)) {
                self.rules.extend(rules);
            }
        }
        self.is_in_entry = true;
        for node in list(&mut problems, "results") {
            let entry = problems.attempt(|| self.result_entry(node, &timezone));
            self.entries.extend(entry);
        }
        for node in list(&mut problems, "labels") {
            let entry = problems.attempt(|| self.label_entry(node, &timezone));
            self.entries.extend(entry);
        }
        for node in list(&mut problems, "known") {
            let entry = problems.attempt(|| self.known_entry(node, &timezone));
            self.entries.extend(entry);
        }
        self.is_in_entry = false;
        problems.or(())
    }

    fn settings(&mut self, file: &Fields<'_, '_>) -> Result<(), Problem> {
        self.list_only_granted |= file.word("listing", "listing")? == "granted";
        let implications = file.read("scope_implies", Node::entries)?;
        for (broad, narrow) in implications.unwrap_or_default() {
            self.implications.push((scope(broad)?, narrow.each(scope)?));
        }
        let audit = file.section("audit")?;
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
    let name = node.text()?;
    if name.trim().is_empty() || name.len() > 200 || name.contains(char::is_control) {
        return Err(node.problem("a name is one line of 1 to 200 bytes"));
    }
    Ok(name.to_owned())
}

fn message(fields: &Fields<'_, '_>) -> Result<Option<String>, Problem> {
    let message = fields.read("message", Node::text)?;
    Ok(message.map(|message| message.trim().to_owned()))
}

fn scope(node: &Node<'_>) -> Result<Scope, Problem> {
    let scope = Scope::parse(node.text()?).map_err(|fault| node.problem(fault.to_string()))?;
    // A SMART scope's query may contain commas.
    if let Some(text) = node.unquoted()
        && text.contains(',')
        && !text.contains('?')
    {
        return Err(node
            .problem(format!("`{text}` would be read as one scope"))
            .hint("list several as [a, b]; if it is one, put it in quotes"));
    }
    Ok(scope)
}

fn timezone(node: &Node<'_>) -> Result<TimeZone, Problem> {
    let name = node.text()?;
    let database = TimeZoneDatabase::bundled();
    database.get(name).map_err(|_| {
        let names: Vec<_> = database.available().collect();
        let guess =
            closest(name, names.iter().map(|name| name.as_str())).unwrap_or("Europe/Lisbon");
        node.problem(format!("unknown time zone `{name}`"))
            .hint(format!("use an IANA name, such as `{guess}`"))
    })
}
