//! Token issuers: their settings, their discovery documents and their keys.

mod discovery;
mod fetch;
mod key_set;
mod metrics;
mod settings;
mod sign_in;

pub use key_set::{Key, KeySet};
pub use metrics::KeyFetchMetrics;
pub use settings::{IntrospectionConfig, IssuerConfig, KeySource, is_loopback};
pub use sign_in::SignInMetadata;
