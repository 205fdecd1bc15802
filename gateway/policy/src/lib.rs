//! The policy language: YAML files compiled to rules, and one function that decides a call.
//! Nothing here does I/O or reads a clock.

mod amount;
mod caller;
mod cases;
mod condition;
mod context;
mod decide;
mod denial;
pub mod detect;
mod effective_scopes;
mod explain;
mod exposure;
mod key_path;
mod limit;
mod listing;
mod load;
mod obligation;
pub mod pins;
mod policy;
mod reason;
mod rule;
mod schema;
mod scope;
mod target;
mod trial;
mod unicode;
pub mod yaml;

pub use amount::Amount;
pub use caller::{BadClaims, Caller, ClaimNames, ClaimPath, actor_claim};
pub use cases::{CASES_FILE_KEYS, Case};
pub use condition::Path;
pub use context::Context;
pub use decide::{Grant, Selection};
pub use denial::Denial;
pub use explain::{Clause, ConditionExplanation, RuleExplanation, Verdict};
pub use key_path::claim_path;
pub use limit::{BucketKey, RateLimit};
pub use listing::Completion;
pub use load::{Finding, POLICY_KEYS};
pub use obligation::{Approval, Budget, Charge, Handle, Obligations};
pub use policy::{Exposure, Policy};
pub use reason::RefusalReason;
pub use scope::{Scope, ScopeError, ScopeSet};
pub use target::{Kind, Target, Uri, UriError};
pub use trial::{SimulatedCall, SimulatedCaller};
