//! Each page's template, and what it is filled with.

mod approval_status;
mod badge;
mod blocks;
mod budgets;
mod connections;
mod decisions;
mod error;
mod history;
mod labels;
mod outcome;
mod overview;
mod own_activity;
mod pager;
mod policy;
mod queue;
mod request;
mod signed_out;
mod trail;

pub(super) use blocks::blocks;
pub(super) use budgets::budgets;
pub(super) use connections::connections;
pub(super) use decisions::decisions;
pub(super) use error::{error, failed_form};
pub(super) use history::history;
pub(super) use labels::labels;
pub(super) use overview::{overview, time_range};
pub(super) use own_activity::own_activity;
pub(super) use policy::policies;
pub(super) use queue::queue;
pub(super) use request::{approval, refused_vote};
pub(super) use signed_out::{set_up, sign_in};

fn url_encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
