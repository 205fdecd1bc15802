//! What the steps after the decision need from it, besides the permission itself.

use std::sync::Arc;

use mcp_pep_policy::{CallSummary, Question};
use mcp_pep_state::history::LabelEntry;

/// A call has this only if there is a shadow policy, or a policy reads history or judges results.
pub(super) struct DecisionDetails {
    /// The caller's labels, for an approver to see.
    pub(super) labels: Vec<LabelEntry>,
    pub(super) summary: Option<Arc<CallSummary>>,
    pub(super) shadow_summary: Option<Arc<CallSummary>>,
    /// What the shadow policy would ask its authorizers.
    pub(super) shadow_questions: Vec<Question>,
}
