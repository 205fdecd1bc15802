//! The query and the JSON body of a call to the API.

use std::collections::BTreeMap;
use std::time::Duration;

use http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::body::RequestBody;
use crate::error::ConsoleError;
use crate::operator::{AccountFilter, LabelFilter};

/// The query parameter that says where a page of a list starts.
const START: &str = "start";

pub(super) struct ApiRequest {
    pub(super) query: Vec<(String, String)>,
    /// The body's `reason`, which every change may have.
    pub(super) reason: String,
    /// The body without its `reason`.
    body: Value,
}

impl ApiRequest {
    pub(super) async fn read(
        head: &Parts,
        body: RequestBody,
        timeout: Duration,
    ) -> Result<Self, ConsoleError> {
        let mut body = parse_json(&body.read(timeout).await?)?;
        let mut reason = String::new();
        if let Some(members) = body.as_object_mut()
            && let Some(value) = members.remove("reason")
        {
            reason = parse(&value)?;
        }
        let query = head.uri.query().unwrap_or_default();
        let query = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        Ok(Self {
            query,
            reason,
            body,
        })
    }

    pub(super) fn body<T: DeserializeOwned>(&self) -> Result<T, ConsoleError> {
        parse(&self.body)
    }

    /// Returns the first value of a query parameter.
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        let (_, value) = self.query.iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    pub(super) fn start(&self) -> Option<&str> {
        self.parameter(START)
    }

    /// Returns the same query for the page that starts at `start`.
    pub(super) fn query_from(&self, start: &str) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (name, value) in &self.query {
            if name != START {
                query.append_pair(name, value);
            }
        }
        query.append_pair(START, start).finish()
    }

    pub(super) fn label_filter(&self) -> LabelFilter {
        let parameter = |name| self.parameter(name).map(str::to_owned);
        LabelFilter {
            user: parameter("user"),
            issuer: parameter("issuer"),
            name: parameter("name"),
        }
    }

    /// Reads the query as a filter. A parameter with no other meaning is a part of the key.
    pub(super) fn account_filter(&self) -> AccountFilter {
        let mut key: BTreeMap<_, _> = self.query.iter().cloned().collect();
        key.remove(START);
        let budget = key.remove("budget");
        let server = key.remove("server");
        AccountFilter {
            budget,
            server,
            key,
            exact: false,
        }
    }
}

/// An empty body counts as an empty object.
fn parse_json(bytes: &[u8]) -> Result<Value, ConsoleError> {
    if bytes.is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_slice(bytes)
        .map_err(|error| ConsoleError::bad_request(format!("The body must be JSON: {error}.")))
}

fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, ConsoleError> {
    T::deserialize(value).map_err(|error| {
        ConsoleError::bad_request(format!("The body is not as expected: {error}."))
    })
}
