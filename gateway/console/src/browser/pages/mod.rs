//! Each page's template, and what it is filled with.

mod approvals;
mod blocks;
mod budgets;
mod error;
mod labels;
mod policy;
mod signed_out;

pub(super) use approvals::{approval, queue};
pub(super) use blocks::blocks;
pub(super) use budgets::budgets;
pub(super) use error::error;
pub(super) use labels::labels;
pub(super) use policy::policies;
pub(super) use signed_out::{set_up, sign_in};

fn url_encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
