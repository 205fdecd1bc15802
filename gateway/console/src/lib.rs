//! The console: what approvers and operators can see and do, as pages and as a JSON API.

mod api;
mod body;
mod browser;
mod error;
mod instance;
mod operator;
mod provider;
mod router;
mod settings;

pub use instance::Console;
pub use router::respond;
pub use settings::{
    ConsoleConfig, ConsoleContext, ConsoleServices, PATH, ServerSummary, SignInConfig,
};
