//! Approvals, budgets and handles. Each becomes a rule, so that calls find it through the index.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::condition::CONDITION;
use super::limit::{PER, keyed_by};
use super::targets::ANNOTATION_KEYS;
use super::{Loader, name};
use crate::condition::Root;
use crate::keys;
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::yaml::{Fields, Node, Problem};
use crate::{Amount, Approval, Budget, Handle, Kind, Path, claim_path};

keys! {
    pub(super) APPROVER_KEYS {
        roles: List(&Text), "Whoever has one of these roles may approve.";
        users: List(&Text), "These users may approve.";
        count: Count, "How many different people must approve. Default 1.";
        allow_self: Flag, "Lets the call's own user approve it.";
    }
    pub(super) BUDGET_KEYS {
        name (required): Text, "Entries of one name share a total.";
        max (required): Number, "The most that may be spent within a window.";
        window (required): Duration, "The time over which spending adds up, such as 24h.";
        per: PER, "What tells totals apart. Default [agent, user]; [] is one shared total.";
        sum: Text, "The argument to add up, such as args.amount. Default: each call counts 1.";
        as: Word(&["number"]), "Also reads a decimal string under `sum`.";
        tools: List(&Text), "The tools that it counts; `*` and `?` are wildcards.";
        prompts: List(&Text), "The prompts that it counts.";
        resources: List(&Text), "The URIs that it counts; `{name}` binds `args.name`.";
        methods: List(&Text), "The extension methods that it counts.";
        annotations: Map(&ANNOTATION_KEYS), "It counts the pinned tools that have these annotations.";
        when: CONDITION, "Counts only the calls for which this holds.";
    }
    pub(super) HANDLE_KEYS {
        name (required): Text, "Unique among the server's handles.";
        issued_by (required): List(&Text), "The tools whose results hold the handle.";
        result (required): Text, "Where it stands in such a result, as in structuredContent.cart_id.";
        used_by (required): List(&Text), "The tools that take the handle.";
        argument (required): Text, "Where they take it, as in args.cart_id.";
        optional: Flag, "Lets a call leave the argument out.";
        expires: Duration, "How long a handle is good. Default 24h.";
    }
}

pub(super) fn approval(rule: &str, fields: &Fields<'_, '_>) -> Result<Approval, Problem> {
    let node = fields.need("approvers")?;
    let approvers = node.fields(&APPROVER_KEYS)?;
    let names = |key| {
        Ok(approvers
            .read(key, |list| list.each(|item| item.text().map(str::to_owned)))?
            .unwrap_or_default())
    };
    let approval = Approval {
        rule: rule.to_owned(),
        message: fields
            .read("message", Node::text)?
            .map(|message| message.trim().to_owned()),
        roles: names("roles")?,
        users: names("users")?,
        count: approvers.read("count", Node::count)?.unwrap_or(1),
        allow_self: approvers.flag("allow_self")?,
        expires: fields
            .read("expires", Node::duration)?
            .unwrap_or(Duration::from_secs(3600)),
        wait: fields.read("wait", Node::duration)?.unwrap_or_default(),
    };
    if approval.roles.is_empty() && BTreeSet::from_iter(&approval.users).len() < approval.count {
        return Err(node
            .problem("too few people could approve this")
            .hint("name `roles`, or at least `count` users"));
    }
    Ok(approval)
}

fn argument(node: &Node<'_>) -> Result<Path, Problem> {
    Some(Path::read(node)?)
        .filter(|path| path.root == Root::Arguments)
        .ok_or_else(|| node.problem("expected a path that starts with `args.`"))
}

impl Loader {
    pub(super) fn budget(&mut self, node: &Node<'_>, timezone: &TimeZone) -> Result<Rule, Problem> {
        let fields = node.fields(&BUDGET_KEYS)?;
        let max = fields.need("max")?;
        let stated = Budget {
            name: name(&fields)?,
            max: Amount::of(&max.number()?)
                .ok_or_else(|| max.problem(format!("expected {}", Amount::EXPECTED)))?,
            window: fields.need("window")?.duration()?,
            per: keyed_by(&fields)?,
        };
        let budget = match self.budgets.iter().find(|other| other.name == stated.name) {
            Some(other)
                if (other.max, other.window, &other.per)
                    == (stated.max, stated.window, &stated.per) =>
            {
                other.clone()
            }
            Some(_) => {
                let problem = fields.need("name")?.problem(
                    "entries of one name share a total, so their `max`, `window` and `per` must agree",
                );
                return Err(problem);
            }
            None => Arc::new(stated),
        };
        if !self.budgets.iter().any(|other| Arc::ptr_eq(other, &budget)) {
            self.budgets.push(budget.clone());
        }
        let (sum, targets) = (fields.read("sum", argument)?, self.targets(&fields)?);
        if targets.is_none() && sum.is_some() {
            return Err(node
                .problem("a budget with a `sum` must say which calls have that argument")
                .hint("add `tools: [...]`"));
        }
        let targets = targets.unwrap_or_else(|| {
            Kind::ALL
                .into_iter()
                .filter_map(|kind| Pattern::parse(kind, "*").ok())
                .collect()
        });
        let as_number = fields
            .read("as", |node| node.one_of("type", &["number"]))?
            .is_some();
        if as_number && sum.is_none() {
            return Err(fields
                .need("as")?
                .problem("`as` has no meaning without `sum`"));
        }
        if let Some((node, path)) = fields.get("sum").zip(sum.as_ref()) {
            self.review_path(
                node,
                path,
                if as_number {
                    &["number", "string"]
                } else {
                    &["number"]
                },
                false,
            );
        }
        let effect = Effect::Charge {
            budget: budget.clone(),
            sum: sum.clone(),
            as_number,
        };
        let mut rule =
            self.conditional(Rule::new(&budget.name, effect, targets, timezone), &fields)?;
        rule.reads
            .extend(sum.filter(|sum| !rule.reads.contains(sum)));
        Ok(rule)
    }

    pub(super) fn handle(
        &mut self,
        node: &Node<'_>,
        timezone: &TimeZone,
    ) -> Result<[Rule; 2], Problem> {
        let fields = node.fields(&HANDLE_KEYS)?;
        let handle = Arc::new(Handle {
            name: self.unique_name("handle", &fields)?,
            expires: fields
                .read("expires", Node::duration)?
                .unwrap_or(Duration::from_secs(24 * 3600)),
            result: claim_path(fields.need("result")?)?,
            argument: argument(fields.need("argument")?)?,
            optional: fields.flag("optional")?,
        });
        let (issuers, users) = (
            self.patterns(Kind::Tool, fields.need("issued_by")?)?,
            self.patterns(Kind::Tool, fields.need("used_by")?)?,
        );
        self.set_review_targets(&users);
        self.review_path(
            fields.need("argument")?,
            &handle.argument,
            &["string", "number"],
            handle.optional,
        );
        let user = Rule::new(
            &handle.name,
            Effect::UseHandle(handle.clone()),
            users,
            timezone,
        );
        Ok([
            Rule::new(
                &handle.name,
                Effect::IssueHandle(handle.clone()),
                issuers,
                timezone,
            ),
            Rule {
                reads: vec![handle.argument.clone()],
                ..user
            },
        ])
    }
}
