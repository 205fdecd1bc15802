//! The links to the pages before and after a page of a list.

use askama::Template;

use crate::browser::layout::Site;
use crate::browser::links::with_query;
use crate::browser::quantity::length;
use crate::operator::Position;

#[derive(Template)]
#[template(path = "pager.html")]
pub(super) struct Pager<'a> {
    position: &'a Position,
    previous: Option<String>,
    next: Option<String>,
}

impl<'a> Pager<'a> {
    /// `parameters` are those that every page of the list has.
    pub(super) fn new(
        site: &Site,
        path: &str,
        parameters: &[(&str, &str)],
        position: &'a Position,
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
