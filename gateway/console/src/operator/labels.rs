//! Showing and clearing a person's labels.

use mcp_pep_audit::record::{ActionRecord, PartyRecord, Text};
use mcp_pep_state::history::{PersonHistory, StoredLabel};
use serde::Deserialize;

use super::action::AdminActionKind;
use super::{LabelView, Operator};
use crate::error::ConsoleError;

/// Whose labels are meant, and which. The default is all of the operator's own.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LabelFilter {
    pub(crate) user: Option<String>,
    pub(crate) issuer: Option<String>,
    pub(crate) name: Option<String>,
}

struct Person<'a> {
    issuer: &'a str,
    user: &'a str,
    is_operator: bool,
}

impl Operator {
    pub(crate) async fn labels(
        &self,
        filter: &LabelFilter,
    ) -> Result<Vec<LabelView>, ConsoleError> {
        let person = self.person(filter)?;
        if !person.is_operator {
            self.require_auditor()?;
        }
        let labels = self.read_labels(&self.history_of(&person), filter).await?;
        Ok(labels.iter().map(LabelView::from).collect())
    }

    /// Returns the labels that were cleared. Where there is none, nothing is recorded.
    pub(crate) async fn clear_labels(
        &self,
        filter: &LabelFilter,
        reason: &str,
    ) -> Result<Vec<LabelView>, ConsoleError> {
        let person = self.person(filter)?;
        if !person.is_operator {
            self.require_admin()?;
        } else if self.client.as_ref() == Some(&self.user) {
            // Under client credentials, RFC 9068 has the client as the user, and no claim for an agent.
            return Err(ConsoleError::forbidden(
                "This token is a machine's, since its user is its client. An admin must clear its labels.",
            ));
        }
        let history = self.history_of(&person);
        let labels = self.read_labels(&history, filter).await?;
        if labels.is_empty() {
            return Ok(Vec::new());
        }
        // An agent may hold any token of its own client, and must not clear the labels that it caused.
        if let Some(client) = &self.client
            && labels
                .iter()
                .any(|label| history.was_given_through(label, client))
        {
            return Err(ConsoleError::forbidden(
                "This token was issued to the client whose call caused the label. Use the console's page, or a token of another client.",
            ));
        }
        let steps = history.steps_to_clear(&labels);
        let details = clearing_record(&person, &labels);
        self.apply_action(AdminActionKind::ClearLabels, reason, details, steps)
            .await?;
        Ok(labels.iter().map(LabelView::from).collect())
    }

    /// Returns whether any server's policy gives a label.
    pub(crate) fn are_labels_in_use(&self) -> bool {
        let servers = self.services.servers.load();
        servers
            .iter()
            .any(|server| server.policy.labels().next().is_some())
    }

    fn person<'a>(&'a self, filter: &'a LabelFilter) -> Result<Person<'a>, ConsoleError> {
        let issuer = filter.issuer.as_deref().unwrap_or(self.issuer());
        let user = filter.user.as_deref().unwrap_or(&self.user);
        if user.is_empty() || !self.is_configured_issuer(issuer) {
            return Err(ConsoleError::bad_request(
                "A user's name cannot be empty, and any issuer must be a configured one.",
            ));
        }
        Ok(Person {
            issuer,
            user,
            is_operator: issuer == self.issuer() && user == self.user,
        })
    }

    fn history_of(&self, person: &Person<'_>) -> PersonHistory<'_> {
        PersonHistory::new(self.store(), self.keys(), person.issuer, person.user)
    }

    /// Fails if the store has lost its data, since every label would then read as absent.
    async fn read_labels(
        &self,
        history: &PersonHistory<'_>,
        filter: &LabelFilter,
    ) -> Result<Vec<StoredLabel>, ConsoleError> {
        let mut labels = history.labels().await?;
        self.store().check_not_lost().await?;
        if let Some(name) = &filter.name {
            labels.retain(|label| label.name == *name);
        }
        labels.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(labels)
    }
}

/// `labels` are sorted by name.
fn clearing_record(person: &Person<'_>, labels: &[StoredLabel]) -> ActionRecord {
    let mut names: Vec<_> = labels.iter().map(|label| Text::from(&label.name)).collect();
    names.dedup();
    ActionRecord {
        party: Some(PartyRecord {
            kind: "user".into(),
            name: person.user.into(),
            issuer: Some(person.issuer.into()),
        }),
        labels: Some(names),
        ..ActionRecord::default()
    }
}
