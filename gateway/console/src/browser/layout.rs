//! What every page has around it: the header, the tabs and the style.

use askama::Template;
use http::{HeaderValue, Response, StatusCode};
use mcp_pep_common::net::{Body, response, text_response};

use super::draft::Draft;
use super::markup::{escaped, relative_time};
use crate::operator::Alerts;
use crate::settings::PATH;

pub(super) const STYLE: &str = concat!(
    include_str!("../../templates/console.css"),
    include_str!("../../templates/trail.css"),
    include_str!("../../templates/lists.css"),
);
pub(super) const SCRIPT: &str = include_str!("../../templates/console.js");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tab {
    pub(super) name: &'static str,
    pub(super) path: &'static str,
}

impl Tab {
    pub(super) const OVERVIEW: Self = Self {
        name: "Overview",
        path: "/overview",
    };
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
    pub(super) const HISTORY: Self = Self {
        name: "History",
        path: "/history",
    };
    pub(super) const OWN_ACTIVITY: Self = Self {
        name: "Your activity",
        path: "/me",
    };
    pub(super) const CONNECTIONS: Self = Self {
        name: "Connections",
        path: "/connections",
    };
    const OF_AUDITORS: &[Self] = &[
        Self::OVERVIEW,
        Self::QUEUE,
        Self::DECISIONS,
        Self::BUDGETS,
        Self::BLOCKS,
        Self::HISTORY,
        Self::POLICY,
    ];
    /// The pages about the visitor themselves. They follow the others.
    const PERSONAL: &[Self] = &[Self::OWN_ACTIVITY, Self::CONNECTIONS];
}

pub(super) struct SignedInUser {
    pub(super) name: String,
    pub(super) form_token: String,
}

/// The console as one visitor sees it.
pub(super) struct Site {
    /// The console's URL, which is `<public_url>/console`.
    pub(super) base: String,
    pub(super) viewer: Option<SignedInUser>,
    pub(super) shows_all_tabs: bool,
    pub(super) alerts: Alerts,
    pub(super) draft: Option<Draft>,
}

#[derive(Template)]
#[template(path = "layout.html")]
struct Layout<'a> {
    site: &'a Site,
    title: &'a str,
    /// The tabs, each with whether it is the current one.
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
            alerts: Alerts::default(),
            draft: None,
        }
    }

    pub(super) fn form_token(&self) -> &str {
        self.viewer.as_ref().map_or("", |viewer| &viewer.form_token)
    }

    /// Returns the reason that the visitor had typed into the form about `subject`, if it failed.
    pub(super) fn typed_reason(&self, subject: &str) -> &str {
        let draft = self.draft.as_ref().filter(|draft| draft.is_about(subject));
        draft.map_or("", |draft| &draft.reason)
    }

    /// Renders `main` as the page of `tab`.
    pub(super) fn tab(&self, tab: Tab, main: &impl Template) -> Response<Body> {
        self.page(StatusCode::OK, tab.name, main)
    }

    pub(super) fn page(
        &self,
        status: StatusCode,
        title: &str,
        main: &impl Template,
    ) -> Response<Body> {
        match self.render(title, main) {
            Ok(html) => {
                let content_type = HeaderValue::from_static("text/html; charset=utf-8");
                response(status, content_type, html)
            }
            Err(_) => text_response(
                StatusCode::INTERNAL_SERVER_ERROR,
                "This page cannot be drawn.\n",
            ),
        }
    }

    fn render(&self, title: &str, main: &impl Template) -> askama::Result<String> {
        let mut tabs = Vec::new();
        if self.viewer.is_some() {
            let shared = if self.shows_all_tabs {
                Tab::OF_AUDITORS
            } else {
                &[Tab::QUEUE]
            };
            for tab in shared.iter().chain(Tab::PERSONAL) {
                tabs.push((*tab, tab.name == title));
            }
        }
        let layout = Layout {
            site: self,
            title,
            tabs,
            style: STYLE,
            main: main.render()?,
        };
        layout.render()
    }
}
