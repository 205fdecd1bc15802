//! `mcp-pep keys`: makes and rotates the gateway's own keys.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use clap::builder::PossibleValuesParser;
use jiff::SignedDuration;
use mcp_pep_auth::keys::{ALGORITHMS, AddedKey, Keys};
use mcp_pep_server::Storage;

use crate::config_file::ConfigFile;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a keys file for replicas to share. A file that exists is left alone
    Init {
        /// Where to write it
        #[arg(long, value_name = "FILE", default_value = "keys.json")]
        out: PathBuf,
    },
    /// Add a key for upstream tokens. Running gateways publish it within a second, and sign with it later
    Rotate {
        #[command(flatten)]
        config: ConfigFile,
        /// This keys file, instead of the configuration's
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
        /// Only this algorithm, instead of each that has a key
        #[arg(long, value_parser = PossibleValuesParser::new(ALGORITHMS))]
        alg: Option<String>,
        /// How long it is published before it signs: longer than upstreams cache the key set
        #[arg(long, value_name = "TIME", default_value = "1h")]
        after: SignedDuration,
    },
}

pub(crate) fn run(command: &Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Init { out } => {
            Keys::create(out)?;
            writeln!(
                io::stdout(),
                "wrote {}; keep it secret, and keep a copy",
                out.display()
            )?;
        }
        Command::Rotate {
            config,
            file,
            alg,
            after,
        } => {
            let path = match file {
                Some(file) => file.clone(),
                None => Storage::load(&config.config)?.keys_file,
            };
            let added = Keys::rotate(&path, alg.as_deref(), after.unsigned_abs())?;
            let path = path.display();
            for AddedKey {
                algorithm,
                id,
                signs_from,
            } in added
            {
                writeln!(
                    io::stdout(),
                    "added the {algorithm} key {id} to {path}; it signs from {signs_from:.0}"
                )?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
