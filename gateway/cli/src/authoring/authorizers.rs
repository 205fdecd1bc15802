//! The authorizers' answers that `test` and `explain` are told to assume.

use anyhow::Context;
use mcp_pep_policy::{AssumedAnswer, SimulatedCall};
use mcp_pep_server::Config;

/// Reads `NAME=ANSWER`.
pub(super) fn parse_answer(text: &str) -> anyhow::Result<AssumedAnswer> {
    text.split_once('=')
        .and_then(|(name, word)| AssumedAnswer::new(name, word))
        .with_context(|| {
            format!(
                "expected a name, `=` and one of {}",
                AssumedAnswer::WORDS.join(", ")
            )
        })
}

/// A name that no policy has is an error, since a case with a misspelt one would test nothing.
pub(super) fn check_names(config: &Config, call: &SimulatedCall) -> anyhow::Result<()> {
    for answer in &call.answers {
        let name = &answer.authorizer;
        let mut uses = config
            .servers
            .iter()
            .flat_map(|server| server.policy().authorizer_uses());
        anyhow::ensure!(
            uses.any(|used| used.name == *name),
            "no policy names the authorizer `{name}`"
        );
    }
    Ok(())
}
