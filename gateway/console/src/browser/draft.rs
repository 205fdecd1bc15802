//! What a person typed into a form that failed, kept until they send it again.

use std::time::Duration;

use http::request::Parts;
use mcp_pep_auth::keys::SealKind;
use serde::{Deserialize, Serialize};

use super::cookie::{Cookie, CookieJar};
use super::form::Form;
use super::links::{block_form_path, is_request_id, with_query};

/// How long a draft is kept, which is long enough to sign in again.
const LIFETIME: Duration = Duration::from_secs(30 * 60);
/// The draft travels in one header with the session and any sign-ins, and nginx takes 8 KiB.
const MAX_COOKIE_BYTES: usize = 2200;

#[derive(Serialize, Deserialize)]
pub(super) struct Draft {
    /// The path of a page that has the form.
    #[serde(skip)]
    pub(super) page: String,
    /// What the form is about, which tells it from the other forms.
    subject: String,
    pub(super) reason: String,
}

impl Cookie for Draft {
    const NAME: &str = "mcp-pep-draft";
    const KIND: SealKind = SealKind::Draft;
}

impl Draft {
    /// `path` is where the form was posted.
    pub(super) fn of(path: &[&str], form: &Form) -> Self {
        let (page, subject) = match path {
            ["approvals", id, _] if is_request_id(id) => (format!("/approvals/{id}"), *id),
            ["blocks"] => (block_form_path(form), form.text("name").trim()),
            ["blocks", "remove"] => ("/blocks".to_owned(), form.text("who")),
            ["budgets", "reset"] => {
                let page = with_query("/budgets", form.list_query().iter().flat_map(Form::fields));
                (page, form.text("account"))
            }
            ["labels", "clear"] => ("/labels".to_owned(), "labels"),
            ["connect" | "connections", ..] => ("/connections".to_owned(), ""),
            _ => (String::new(), ""),
        };
        Self {
            page,
            subject: subject.to_owned(),
            reason: form.reason(),
        }
    }

    pub(super) fn is_about(&self, subject: &str) -> bool {
        self.subject == subject
    }

    /// Returns the `Set-Cookie` value that keeps the reason, unless it is empty or too long for one.
    pub(super) fn cookie(&self, jar: &CookieJar<'_>) -> Option<String> {
        if self.reason.is_empty() {
            return None;
        }
        let cookie = jar.write(self, LIFETIME).ok()?;
        (cookie.len() <= MAX_COOKIE_BYTES).then_some(cookie)
    }

    /// Returns the `Set-Cookie` value that removes the browser's draft, if it has one.
    pub(super) fn removal(jar: &CookieJar<'_>, head: &Parts) -> Option<String> {
        jar.read::<Self>(&head.headers)?;
        Some(jar.removal::<Self>())
    }
}
