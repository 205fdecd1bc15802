//! A `require_approval` rule: who must approve a call, and for how long they may.

use std::time::Duration;

use jiff::Timestamp;

use crate::condition::{Arguments, Environment, Lookup, Value};
use crate::{Caller, Context, History, Path};

#[derive(Debug, Default)]
pub struct Approval {
    pub rule: String,
    pub message: Option<String>,
    pub roles: Vec<String>,
    pub users: Vec<String>,
    /// The claim in which an approver must equal the caller.
    pub same: Option<Path>,
    pub count: usize,
    /// Whether the user that the call is made for may approve it, if `roles` or `users` name them.
    pub allow_self: bool,
    /// Whether that user, and nobody else, approves it.
    pub only_self: bool,
    /// Whether that user may do so in a form that their client shows.
    pub in_client: bool,
    pub expires: Duration,
    pub wait: Duration,
}

impl Approval {
    /// Whether `users` or `roles` name this user.
    pub fn names(&self, user: &str, roles: &[String]) -> bool {
        self.users.iter().any(|named| named == user)
            || self.roles.iter().any(|role| roles.contains(role))
    }

    /// The claim that `same` names, as JSON with one spelling for each value. Only a number, or a
    /// string that is not blank, counts: two people with no team are not in the same team.
    pub fn shared_claim(&self, person: &Caller) -> Option<String> {
        let path = self.same.as_ref()?;
        let context = Context {
            caller: person,
            workload: None,
            now: Timestamp::UNIX_EPOCH,
            history: History::not_read(),
        };
        let env = Environment::new(&context, &Arguments::Json(None));
        match path.find(&env) {
            Lookup::Value(Value::Text(text)) if text.trim().is_empty() => None,
            Lookup::Value(value) => value.as_member(),
            _ => None,
        }
    }

    /// Who must approve, and whether the rule trusts the user's client, for an operator to read.
    pub(crate) fn approvers_for_operator(&self) -> String {
        let approvers = self.approvers();
        if self.in_client {
            format!("{approvers}, who may answer in their client")
        } else {
            approvers
        }
    }

    /// Who must approve, in words that complete "approval by".
    pub fn approvers(&self) -> String {
        self.remaining_approvers(self.count)
    }

    /// Who has yet to approve while `lacking` approvals are missing, in the same words.
    pub fn remaining_approvers(&self, lacking: usize) -> String {
        if self.only_self {
            return "the user that the call is made for".to_owned();
        }
        let mut kinds = Vec::new();
        if !self.roles.is_empty() {
            kinds.push(format!("with the role {}", alternatives(&self.roles)));
        }
        if !self.users.is_empty() {
            kinds.push(format!("named {}", alternatives(&self.users)));
        }
        let people = match (lacking, lacking < self.count) {
            (1, false) => "a person".to_owned(),
            (1, true) => "1 more person".to_owned(),
            (_, false) => format!("{lacking} people"),
            (_, true) => format!("{lacking} more people"),
        };
        let named = format!("{people} {}", kinds.join(" or "));
        match &self.same {
            Some(path) => format!("{named} whose `{}` is the caller's", path.as_str()),
            None => named,
        }
    }
}

fn alternatives(names: &[String]) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    quoted.join(" or ")
}
