//! Each page's template, and what it is filled with.

mod approvals;
mod blocks;
mod budgets;
mod decisions;
mod error;
mod history;
mod labels;
mod overview;
mod own_activity;
mod policy;
mod signed_out;
mod trail;

pub(super) use approvals::{approval, queue};
pub(super) use blocks::blocks;
pub(super) use budgets::budgets;
pub(super) use decisions::decisions;
pub(super) use error::error;
pub(super) use history::history;
pub(super) use labels::labels;
pub(super) use overview::{overview, time_range};
pub(super) use own_activity::own_activity;
pub(super) use policy::policies;
pub(super) use signed_out::{set_up, sign_in};

fn url_encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
