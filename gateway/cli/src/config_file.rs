//! The `--config` option that most commands share.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub(crate) struct ConfigFile {
    /// The gateway's configuration
    #[arg(
        short,
        long,
        value_name = "FILE",
        default_value = "gateway.yaml",
        env = "MCP_PEP_CONFIG"
    )]
    pub(crate) config: PathBuf,
}
