//! Whether a blocked name is anyone's, so that a mistyped one does not pass for a success.

use std::ops::ControlFlow;
use std::time::Duration;

use mcp_pep_audit::reader::{Position, Prefilter, StoredRecord};
use mcp_pep_audit::record::{CallerFields, Members};
use mcp_pep_state::blocks::{Blocked, SubjectKind};
use mcp_pep_wire::json::quoted;
use serde::Serialize;

use super::Search;
use super::reading::Collector;
use crate::error::ConsoleError;
use crate::operator::Operator;

/// How long the search may take. A block must be answered even while the trail's disk stalls.
const TIMEOUT: Duration = Duration::from_secs(2);

/// What the latest records of this replica's trail say of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NameMatch {
    Found,
    /// No agent has the name but a user does, or the reverse.
    OtherKind,
    Nobody,
    /// The trail could not be read.
    Unknown,
}

struct NameSearch {
    who: Blocked,
    found: NameMatch,
}

impl Operator {
    pub(crate) async fn find_name(&self, who: &Blocked) -> NameMatch {
        match tokio::time::timeout(TIMEOUT, self.search_for_name(who)).await {
            Ok(Ok(found)) => found,
            Ok(Err(_)) | Err(_) => NameMatch::Unknown,
        }
    }

    async fn search_for_name(&self, who: &Blocked) -> Result<NameMatch, ConsoleError> {
        let mut prefilter = Prefilter::default();
        prefilter.require(&quoted(&who.name));
        let search = NameSearch {
            who: who.clone(),
            found: NameMatch::Nobody,
        };
        let reading = self.open_trail().await?;
        let (search, _) = reading
            .collect(&Search::default(), prefilter, search)
            .await?;
        Ok(search.found)
    }
}

impl Collector for NameSearch {
    fn offer(&mut self, record: StoredRecord<'_>, _: Position) -> ControlFlow<()> {
        let Blocked { kind, name, issuer } = &self.who;
        // A sign-in to the console names its user by the same members as a call does.
        let caller = CallerFields::from_object(record.root());
        if issuer
            .as_ref()
            .is_some_and(|issuer| caller.issuer != issuer)
        {
            return ControlFlow::Continue(());
        }
        let mut agents = caller
            .agent
            .iter()
            .chain(&caller.client)
            .chain(caller.delegation.iter().flatten());
        let is_agent = agents.any(|agent| agent == name);
        let is_user = caller.user == name;
        if (*kind == SubjectKind::Agent && is_agent) || (*kind == SubjectKind::User && is_user) {
            self.found = NameMatch::Found;
            return ControlFlow::Break(());
        }
        if is_agent || is_user {
            self.found = NameMatch::OtherKind;
        }
        ControlFlow::Continue(())
    }
}
