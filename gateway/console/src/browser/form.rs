//! Queries and posted forms, and the check against cross-site request forgery.

use std::collections::BTreeMap;

use http::header::ORIGIN;
use http::request::Parts;
use serde::de::DeserializeOwned;
use url::Url;

use crate::body::RequestBody;
use crate::error::ConsoleError;
use crate::instance::Console;
use crate::secret::constant_time_eq;

/// The fields of a query or of a posted form. Of a repeated field, the last value counts.
#[derive(Clone)]
pub(super) struct Form(BTreeMap<String, String>);

impl Form {
    fn parse(bytes: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(bytes).into_owned().collect())
    }

    pub(super) fn from_query(head: &Parts) -> Self {
        Self::parse(head.uri.query().unwrap_or_default().as_bytes())
    }

    /// Reads a posted form, which must have the console's `Origin`.
    pub(super) async fn read_from_own_origin(
        head: &Parts,
        body: RequestBody,
        console: &Console,
    ) -> Result<Self, ConsoleError> {
        if !has_own_origin(head, console) {
            return Err(csrf_error());
        }
        let body = body.read(console.context.body_timeout).await?;
        Ok(Self::parse(&body))
    }

    /// Checks that the form came from one of the pages of the session with this CSRF token.
    pub(super) fn check_token(&self, form_token: &str) -> Result<(), ConsoleError> {
        if !constant_time_eq(form_token, self.text("token")) {
            return Err(csrf_error());
        }
        Ok(())
    }

    /// Returns the reason that the person typed, on one line.
    pub(super) fn reason(&self) -> String {
        let words: Vec<_> = self.text("reason").split_whitespace().collect();
        words.join(" ")
    }

    /// Returns the query of the list that the form was on, if it was on one.
    pub(super) fn list_query(&self) -> Option<Self> {
        Some(Self::parse(self.get("list")?.as_bytes()))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Returns a field's value, which is empty if the field is absent.
    pub(super) fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub(super) fn into_fields(self) -> BTreeMap<String, String> {
        self.0
    }

    pub(super) fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T, ConsoleError> {
        serde_json::from_str(self.text(name))
            .map_err(|_| ConsoleError::bad_request("The form is not as expected."))
    }
}

/// Returns whether the request has exactly one `Origin`, which is that of `public_url`.
/// `allowed_origins` is for MCP clients, and does not count here.
fn has_own_origin(head: &Parts, console: &Console) -> bool {
    let Ok(public_url) = Url::parse(&console.context.public_url) else {
        return false;
    };
    let own_origin = public_url.origin().ascii_serialization();
    head.headers.get_all(ORIGIN).iter().eq([&own_origin])
}

fn csrf_error() -> ConsoleError {
    ConsoleError::forbidden(
        "This form did not come from your console, so nothing was changed. Open the page again.",
    )
}
