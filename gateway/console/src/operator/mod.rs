//! What a person can see and do. The API and the pages both go through [`Operator`].

mod action;
mod alerts;
mod approval_view;
mod approvals;
mod approver;
mod blocks;
mod budget_ranking;
mod budget_reset;
mod budgets;
mod connections;
mod label_view;
mod labels;
mod own_activity;
mod paging;
mod policies;
mod queue;
mod refusal_warnings;
mod roles;
mod search_words;
mod store_loss;
mod trail;
mod votes;

pub(crate) use alerts::Alerts;
pub(crate) use approval_view::ApprovalView;
pub(crate) use budget_ranking::RankedPage;
pub(crate) use budgets::{AccountFilter, BudgetView};
pub(crate) use connections::{ClientView, ServiceView, services_of};
pub(crate) use label_view::LabelView;
pub(crate) use labels::LabelFilter;
pub(crate) use own_activity::OwnActivity;
pub(crate) use paging::{PagePosition, Paged};
pub(crate) use policies::PolicyView;
pub(crate) use queue::{Queue, QueueFilter, short_id};
pub(crate) use roles::Operator;
pub(crate) use trail::{
    ActionRow, Coverage, DecisionRow, NameMatch, Overview, RowEnding, Search, ServerRow,
    TrailSource,
};
