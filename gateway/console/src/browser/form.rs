//! What a browser sends, and the proof that a change was asked for on one of the console's pages.

use std::collections::BTreeMap;

use http::StatusCode;
use http::header::ORIGIN;
use http::request::Parts;
use serde::de::DeserializeOwned;
use url::Url;

use super::cookie::constant_time_eq;
use super::session::Session;
use crate::body::RequestBody;
use crate::error::ConsoleError;
use crate::instance::Console;

pub(super) struct Form(pub(super) BTreeMap<String, String>);

impl Form {
    fn parse(bytes: &[u8]) -> Self {
        Self(url::form_urlencoded::parse(bytes).into_owned().collect())
    }

    pub(super) fn from_query(head: &Parts) -> Self {
        Self::parse(head.uri.query().unwrap_or_default().as_bytes())
    }

    /// `allowed_origins` is for MCP clients, and counts for nothing here.
    pub(super) async fn read_verified(
        head: &Parts,
        body: RequestBody,
        console: &Console,
        session: &Session,
    ) -> Result<Self, ConsoleError> {
        let csrf_error = || {
            ConsoleError::forbidden(
                "This form did not come from your console, so nothing was changed. Open the page again.",
            )
        };
        let own = Url::parse(&console.context.public_url)
            .map_err(|_| csrf_error())?
            .origin()
            .ascii_serialization();
        if !head.headers.get_all(ORIGIN).iter().eq([&own]) {
            return Err(csrf_error());
        }
        let Some(body) = body.read(console.context.body_timeout).await else {
            return Err(ConsoleError(
                StatusCode::BAD_REQUEST,
                "A form is at most 16 KiB.".into(),
            ));
        };
        let form = Self::parse(&body);
        if constant_time_eq(&session.form_token, form.get("token")) {
            Ok(form)
        } else {
            Err(csrf_error())
        }
    }

    pub(super) fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub(super) fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T, ConsoleError> {
        serde_json::from_str(self.get(name)).map_err(|_| {
            ConsoleError(
                StatusCode::BAD_REQUEST,
                "The form is not as expected.".into(),
            )
        })
    }
}
