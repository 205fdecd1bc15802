//! What a person can see and do. The API and the pages both go through [`Operator`].

mod action;
mod alerts;
mod approvals;
mod blocks;
mod budget_reset;
mod budgets;
mod connections;
mod label_view;
mod labels;
mod own_activity;
mod policies;
mod roles;
mod store_loss;
mod trail;
mod votes;

pub(crate) use alerts::Alerts;
pub(crate) use approvals::{ApprovalView, Queue};
pub(crate) use budgets::{AccountFilter, BudgetView};
pub(crate) use connections::{ClientView, ServiceView, services_of};
pub(crate) use label_view::LabelView;
pub(crate) use labels::LabelFilter;
pub(crate) use own_activity::OwnActivity;
pub(crate) use policies::PolicyView;
pub(crate) use roles::Operator;
pub(crate) use trail::{
    ActRow, DecisionRow, Ending, Extent, Overview, Search, ServerRow, TrailSource,
};

/// One page of a list.
pub(crate) struct Paged<T> {
    pub(crate) items: Vec<T>,
    /// Where the next page starts, if there may be one.
    pub(crate) next: Option<String>,
}
