//! What every page has around it: the layout, the style and the headers.

use std::sync::LazyLock;

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CONTENT_SECURITY_POLICY, LOCATION};
use http::{HeaderValue, Response, StatusCode};
use mcp_pep_common::encoding::sha256;
use mcp_pep_common::net::{Body, response, text_response};

use super::PageResult;
use super::markup::escaped;
use crate::error::ConsoleError;
use crate::settings::PATH;

const STYLE: &str = include_str!("../../templates/console.css");

/// The one style sheet is allowed by its hash, and the icon is in the page. Nothing else is.
static CSP: LazyLock<HeaderValue> = LazyLock::new(|| {
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        STANDARD.encode(sha256(STYLE))
    );
    policy
        .try_into()
        .unwrap_or(HeaderValue::from_static("default-src 'none'"))
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tab {
    pub(super) name: &'static str,
    pub(super) path: &'static str,
}

impl Tab {
    pub(super) const QUEUE: Self = Self {
        name: "Approvals",
        path: "",
    };
    pub(super) const DECISIONS: Self = Self {
        name: "Decisions",
        path: "/decisions",
    };
    pub(super) const BUDGETS: Self = Self {
        name: "Budgets",
        path: "/budgets",
    };
    pub(super) const BLOCKS: Self = Self {
        name: "Blocks",
        path: "/blocks",
    };
    pub(super) const POLICY: Self = Self {
        name: "Policy",
        path: "/policy",
    };
    const ALL: [Self; 5] = [
        Self::QUEUE,
        Self::DECISIONS,
        Self::BUDGETS,
        Self::BLOCKS,
        Self::POLICY,
    ];
}

pub(super) struct SignedInUser {
    pub(super) name: String,
    pub(super) form_token: String,
}

/// The console as one visitor sees it.
pub(super) struct Site {
    /// `<public_url>/console`
    pub(super) base: String,
    pub(super) viewer: Option<SignedInUser>,
    pub(super) shows_all_tabs: bool,
}

#[derive(Template)]
#[template(path = "layout.html")]
struct Layout<'a> {
    site: &'a Site,
    title: &'a str,
    /// Each with whether it is the current one.
    tabs: Vec<(Tab, bool)>,
    style: &'static str,
    main: String,
}

impl Site {
    pub(super) fn new(public_url: &str) -> Self {
        Self {
            base: format!("{public_url}{PATH}"),
            viewer: None,
            shows_all_tabs: false,
        }
    }

    pub(super) fn form_token(&self) -> &str {
        self.viewer.as_ref().map_or("", |viewer| &viewer.form_token)
    }

    pub(super) fn tab(&self, tab: Tab, main: &impl Template) -> Response<Body> {
        self.page(StatusCode::OK, tab.name, main)
    }

    pub(super) fn page(
        &self,
        status: StatusCode,
        title: &str,
        main: &impl Template,
    ) -> Response<Body> {
        let tabs = Tab::ALL
            .into_iter()
            .filter(|_| self.shows_all_tabs)
            .map(|tab| (tab, tab.name == title))
            .collect();
        match main.render().and_then(|main| {
            Layout {
                site: self,
                title,
                tabs,
                style: STYLE,
                main,
            }
            .render()
        }) {
            Ok(html) => response(
                status,
                HeaderValue::from_static("text/html; charset=utf-8"),
                html,
            ),
            Err(_) => text_response(
                StatusCode::INTERNAL_SERVER_ERROR,
                "This page cannot be drawn.\n",
            ),
        }
    }
}

pub(super) fn redirect(url: &str) -> PageResult {
    let redirect = Response::builder()
        .status(StatusCode::SEE_OTHER)
        .header(LOCATION, url)
        .body(Body::default());
    redirect.map_err(|_| {
        ConsoleError(
            StatusCode::INTERNAL_SERVER_ERROR,
            "The next page has no valid address.".into(),
        )
    })
}

pub(super) fn with_security_headers(mut response: Response<Body>) -> Response<Body> {
    let headers = response.headers_mut();
    headers.insert(CONTENT_SECURITY_POLICY, CSP.clone());
    for (name, value) in [
        ("cache-control", "no-store"),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        // Under `no-referrer`, browsers send `Origin: null` with the console's own forms.
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}
