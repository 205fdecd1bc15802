//! Approvals, budgets and handles. Each becomes a rule, so that calls find it through the index.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::condition::{CONDITION, reads_as_number};
use super::limit::{PER, keyed_by};
use super::targets::{ANNOTATION_KEYS, Purpose};
use super::{Loader, message, name};
use crate::condition::Root;
use crate::key_path::keys_path;
use crate::keys;
use crate::rule::{Effect, Rule};
use crate::target::Pattern;
use crate::yaml::{Fields, Node, Problem};
use crate::{Amount, Approval, Budget, Handle, Kind, Path};

keys! {
    pub(super) APPROVER_KEYS {
        roles: List(&Text), "Whoever has one of these roles may approve.";
        users: List(&Text), "These users may approve.";
        same: Like(r"^claims[.\[]"), "A claim, such as claims.team, in which an approver must equal the caller.";
        count: Count = "1", "How many different people must approve.";
        allow_self: Flag, "With `true`, the call's own user may be one of its approvers.";
        self: Flag, "Only the user that the call is made for may approve it.";
        in_client: Flag, "With `self`, the gateway asks in a form that the user's client shows. The rule then trusts that client.";
    }
    pub(super) BUDGET_KEYS {
        name (required): Text, "The budget's name. Entries with the same name share a total.";
        max (required): Number, "The most that may be spent within a window.";
        window (required): Duration, "The time over which spending adds up, such as 24h.";
        per: PER = "[agent, user]", "The budget has one total for each combination of these. Default {default}; [] is one shared total.";
        sum: Text, "The argument to add up, such as args.amount. Default: each call counts 1.";
        as: Word(&["number"]), "The budget also reads a decimal string under `sum` as a number.";
        tools: List(&Text), "The tools that the budget counts; `*` and `?` are wildcards.";
        prompts: List(&Text), "The prompts that the budget counts.";
        resources: List(&Text), "The URIs that the budget counts; `{name}` binds `args.name`.";
        methods: List(&Text), "The extension methods that the budget counts.";
        annotations: Map(&ANNOTATION_KEYS), "The budget counts the pinned tools that have these annotations.";
        when: CONDITION, "The budget counts only the calls for which this condition holds.";
    }
    pub(super) HANDLE_KEYS {
        name (required): Text, "The handle's name, which is unique among the server's handles.";
        issued_by (required): List(&Text), "The tools whose results hold the handle.";
        result (required): Text, "The keys that lead to the id inside structuredContent or JSON text, such as job.id.";
        used_by (required): List(&Text), "The tools that take the handle.";
        argument (required): Text, "The argument in which those tools take the handle, as in args.cart_id.";
        optional: Flag, "With `true`, a call may leave the argument out.";
        expires: Duration = "24h", "How long a handle stays valid.";
    }
}

pub(super) fn approval(rule: &str, fields: &Fields<'_, '_>) -> Result<Approval, Problem> {
    let Some(node) = fields.find("approvers")? else {
        return Err(fields
            .need("effect")?
            .problem("`approvers` is missing, so nobody could approve these calls")
            .hint("add `approvers: { roles: [manager] }`, or `approvers: { self: true }` to ask the call's own user"));
    };
    let approvers = node.fields(&APPROVER_KEYS)?;
    let names = |key| {
        Ok(approvers
            .read(key, |list| list.each(|item| item.text().map(str::to_owned)))?
            .unwrap_or_default())
    };
    let approval = Approval {
        rule: rule.to_owned(),
        message: message(fields)?,
        roles: names("roles")?,
        users: names("users")?,
        same: approvers.read("same", one_claim)?,
        count: approvers.value("count")?,
        only_self: approvers.flag("self")?,
        in_client: approvers.flag("in_client")?,
        allow_self: approvers.flag("allow_self")?,
        expires: fields.value("expires")?,
        wait: fields.optional("wait")?.unwrap_or_default(),
    };
    if approval.in_client && !approval.only_self {
        return Err(approvers
            .need("in_client")?
            .problem("a client can ask only its own user")
            .hint("write `approvers: { self: true, in_client: true }`"));
    }
    if approval.only_self {
        let about_others = ["roles", "users", "same", "count", "allow_self"];
        if let Some(key) = about_others.iter().find_map(|key| approvers.key(key)) {
            return Err(key
                .problem("with `self: true`, nobody else approves")
                .hint("to need both the user and someone else, write two rules"));
        }
    } else if approval.roles.is_empty()
        && BTreeSet::from_iter(&approval.users).len() < approval.count
    {
        return Err(node
            .problem("too few people could approve this")
            .hint("name `roles`, or at least `count` users, or say `self: true`"));
    }
    Ok(approval)
}

fn one_claim(node: &Node<'_>) -> Result<Path, Problem> {
    let expected = || node.problem("expected one claim, as in `claims.team`");
    if !node.text()?.starts_with("claims") {
        return Err(expected());
    }
    let path = Path::read(node)?;
    if path.has_each() {
        return Err(expected());
    }
    Ok(path)
}

fn argument(node: &Node<'_>) -> Result<Path, Problem> {
    let path = Path::read(node)?;
    if path.root != Root::Arguments {
        return Err(node.problem("expected a path that starts with `args.`"));
    }
    Ok(path)
}

/// A `*` for each kind of target.
fn every_target() -> Vec<Pattern> {
    Kind::ALL
        .into_iter()
        .filter_map(|kind| Pattern::parse(kind, "*").ok())
        .collect()
}

impl Loader {
    pub(super) fn budget(&mut self, node: &Node<'_>, timezone: &TimeZone) -> Result<Rule, Problem> {
        let fields = node.fields(&BUDGET_KEYS)?;
        let budget = self.shared_budget(&fields)?;
        let sum = fields.read("sum", argument)?;
        let targets = self.targets(&fields, Purpose::Restrict)?;
        if targets.is_none() && sum.is_some() {
            return Err(node
                .problem("a budget with a `sum` must say which calls have that argument")
                .hint("add `tools: [...]`"));
        }
        let targets = targets.unwrap_or_else(every_target);
        let as_number = reads_as_number(fields.find("as")?)?;
        if as_number && sum.is_none() {
            return Err(fields
                .need("as")?
                .problem("`as` has no meaning without `sum`"));
        }
        if let Some(path) = &sum {
            let types: &[&str] = if as_number {
                &["number", "string"]
            } else {
                &["number"]
            };
            self.review_path(fields.need("sum")?, path, types, false);
        }
        let effect = Effect::Charge {
            budget: budget.clone(),
            sum: sum.clone(),
            as_number,
        };
        let rule = Rule::new(&budget.name, effect, targets, timezone);
        let mut rule = self.conditional(rule, &fields)?;
        if let Some(sum) = sum
            && !rule.reads.contains(&sum)
        {
            rule.reads.push(sum);
        }
        Ok(rule)
    }

    /// The budget that an entry states. Entries of one name share one, and must agree on it.
    fn shared_budget(&mut self, fields: &Fields<'_, '_>) -> Result<Arc<Budget>, Problem> {
        let max = fields.need("max")?;
        let bad_max = || max.problem(format!("expected {}", Amount::EXPECTED));
        let stated = Budget {
            name: name(fields)?,
            max: Amount::of(&max.number()?).ok_or_else(bad_max)?,
            window: fields.need("window")?.duration()?,
            per: keyed_by(fields)?,
        };
        let Some(earlier) = self.budgets.iter().find(|other| other.name == stated.name) else {
            let budget = Arc::new(stated);
            self.budgets.push(budget.clone());
            return Ok(budget);
        };
        if earlier.max != stated.max || earlier.window != stated.window || earlier.per != stated.per
        {
            return Err(fields.need("name")?.problem(
                "entries of one name share a total, so their `max`, `window` and `per` must agree",
            ));
        }
        Ok(earlier.clone())
    }

    /// A handle's two rules: one for the tools that issue it, and one for those that take it.
    pub(super) fn handle(
        &mut self,
        node: &Node<'_>,
        timezone: &TimeZone,
    ) -> Result<[Rule; 2], Problem> {
        let fields = node.fields(&HANDLE_KEYS)?;
        let handle = Arc::new(Handle {
            name: self.unique_name("handle", &fields)?,
            expires: fields.value("expires")?,
            result: keys_path(fields.need("result")?, "the keys that lead to the id")?,
            argument: argument(fields.need("argument")?)?,
            optional: fields.flag("optional")?,
        });
        let issuers = self.patterns(Kind::Tool, fields.need("issued_by")?)?;
        let users = self.patterns(Kind::Tool, fields.need("used_by")?)?;
        self.set_review_targets(&users);
        self.review_path(
            fields.need("argument")?,
            &handle.argument,
            &["string", "number"],
            handle.optional,
        );
        let rule = |effect, targets| Rule::new(&handle.name, effect, targets, timezone);
        let issuing = rule(Effect::IssueHandle(handle.clone()), issuers);
        let mut using = rule(Effect::UseHandle(handle.clone()), users);
        using.reads.push(handle.argument.clone());
        Ok([issuing, using])
    }
}
