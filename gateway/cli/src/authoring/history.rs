//! The history that `test` and `explain` are told to assume.

use mcp_pep_policy::{SimulatedCall, Simulation};
use mcp_pep_server::Config;

/// A name that no policy has is an error, since a case with a misspelt one would test nothing.
pub(super) fn assume_history(
    config: &Config,
    simulation: &mut Simulation,
    call: &SimulatedCall,
    labels: &[String],
    known: &[(String, String)],
) -> anyhow::Result<()> {
    let policies = || config.servers.iter().map(|server| server.policy());
    for name in labels {
        let is_given = policies().any(|policy| policy.labels().any(|label| label.name == *name));
        anyhow::ensure!(is_given, "nothing gives the label `{name}`");
        simulation.assume_label(call, name);
    }
    for (set, json) in known {
        let has_source =
            policies().any(|policy| policy.known_sources().any(|source| source.name == *set));
        anyhow::ensure!(has_source, "nothing adds to the set `{set}`");
        simulation
            .assume_known(call, set, json)
            .map_err(anyhow::Error::msg)?;
    }
    Ok(())
}
