//! The links to the pages before and after a page of a list.

use askama::Template;

use crate::browser::layout::Site;
use crate::browser::links::with_query;
use crate::browser::quantity::length;
use crate::operator::PagePosition;

#[derive(Template)]
#[template(path = "pager.html")]
pub(super) struct Pager<'a> {
    position: &'a PagePosition,
    previous: Option<String>,
    next: Option<String>,
}

impl<'a> Pager<'a> {
    /// `parameters` are those that every page of the list has.
    pub(super) fn new(
        site: &Site,
        path: &str,
        parameters: &[(&str, &str)],
        position: &'a PagePosition,
    ) -> Self {
        let link = |start: &str| {
            let parameters = parameters.iter().copied().chain([("start", start)]);
            format!("{}{}", site.base, with_query(path, parameters))
        };
        Self {
            position,
            previous: position.previous.as_deref().map(link),
            next: position.next.as_deref().map(link),
        }
    }
}
