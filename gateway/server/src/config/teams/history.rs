//! What a team may do with the history that all servers share. It may give and read any label, but
//! its server's results are trusted by no other server.

use mcp_pep_policy::yaml::{Problem, Source};

use super::history_names::HistoryNames;
use super::team::Team;
use crate::config::ServerConfig;
use crate::config::history::{gives, unmet_reads};

fn all_servers<'a>(
    gateway_owned: &[&'a ServerConfig],
    teams: &'a [Team<'_>],
) -> Vec<&'a ServerConfig> {
    let of_teams = teams.iter().filter_map(Team::server);
    gateway_owned.iter().copied().chain(of_teams).collect()
}

impl Team<'_> {
    /// Why this team's use of the history would harm another server.
    pub(super) fn history_conflict(
        &self,
        gateway_owned: &[&ServerConfig],
        teams: &[Self],
    ) -> Option<Problem> {
        self.shared_set(gateway_owned, teams)
            .or_else(|| self.dropped_label(&all_servers(gateway_owned, teams)))
    }

    /// A name that the team's own files read and nothing gives.
    pub(super) fn unmet_read(
        &self,
        gateway_owned: &[&ServerConfig],
        teams: &[Self],
        baseline: &[Source],
    ) -> Option<Problem> {
        let reads = unmet_reads(self.server()?, &all_servers(gateway_owned, teams));
        let mut problems = reads.into_iter().map(|read| &read.problem);
        let own = problems.find(|problem| !baseline.iter().any(|source| problem.is_in(source)));
        own.cloned()
    }

    /// Between two teams, the one that had the set first keeps it.
    fn shared_set(&self, gateway_owned: &[&ServerConfig], teams: &[Self]) -> Option<Problem> {
        let (_, state) = self.loaded.as_ref()?;
        let ours = &state.history;
        let adding = |set: &str, other: &ServerConfig| {
            let message = format!(
                "a team's file may not add to the set `{set}`, which `{}` also uses",
                other.name()
            );
            self.file
                .problem(&message)
                .hint("give the team's set a name of its own")
        };
        for other in gateway_owned {
            if let Some(set) = ours
                .sets_added_to
                .intersection(&HistoryNames::of(other).sets_used)
                .next()
            {
                return Some(adding(set, other));
            }
        }
        for team in teams.iter().filter(|team| team.file.name != self.file.name) {
            let Some((other, theirs)) = &team.loaded else {
                continue;
            };
            let mut added = ours.sets_added_to.intersection(&theirs.history.sets_used);
            if let Some(set) = added.find(|set| !self.had_set_before(set, team)) {
                return Some(adding(set, other));
            }
            let mut used = ours.sets_used.intersection(&theirs.history.sets_added_to);
            if let Some(set) = used.find(|set| team.had_set_before(set, self)) {
                let message = format!("the set `{set}` belongs to the team `{}`", other.name());
                return Some(self.file.problem(&message));
            }
        }
        None
    }

    fn had_set_before(&self, set: &str, other: &Self) -> bool {
        let is_ours = self
            .previous
            .as_ref()
            .is_some_and(|state| state.history.sets_added_to.contains(set));
        let is_theirs = other
            .previous
            .as_ref()
            .is_some_and(|state| state.history.sets_used.contains(set));
        is_ours && !is_theirs
    }

    /// A label that the team gave until now, and that another server's rules depend on.
    fn dropped_label(&self, servers: &[&ServerConfig]) -> Option<Problem> {
        let own = self.server()?;
        let given_before = &self.previous.as_ref()?.history.labels_given;
        for other in servers.iter().filter(|other| other.name() != own.name()) {
            for read in other.policy().history_reads() {
                if read.is_label
                    && given_before.contains(&read.name)
                    && !servers.iter().any(|server| gives(server.policy(), read))
                {
                    let message = format!(
                        "`{}` reads the label `{}`, which only this server gives",
                        other.name(),
                        read.name
                    );
                    return Some(self.file.problem(&message));
                }
            }
        }
        None
    }
}
