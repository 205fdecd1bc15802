//! What a person can see and do. The API and the pages both go through [`Operator`].

mod action;
mod approvals;
mod blocks;
mod budgets;
mod decisions;
mod policies;
mod roles;
mod store_loss;

pub(crate) use approvals::{ApprovalView, Queue};
pub(crate) use budgets::{AccountFilter, BudgetView};
pub(crate) use decisions::Search;
pub(crate) use policies::PolicyView;
pub(crate) use roles::Operator;

/// Some of a list, and where the rest of it starts.
pub(crate) struct Paged<T> {
    pub(crate) items: Vec<T>,
    pub(crate) next: Option<String>,
}
