//! Following the cursors of a list to its end, also where the server gets them wrong.

use foldhash::HashSet;
use mcp_pep_wire::json::{Kind, Value};

pub(crate) const MAX_PAGES: usize = 1000;
/// Some servers give a new cursor with every page, also past the end of the list.
const MAX_PAGES_WITHOUT_NEWS: usize = 20;

/// What the pages of one list have held so far.
#[derive(Default)]
pub(crate) struct Pages {
    entries: HashSet<String>,
    cursors: HashSet<String>,
    without_news: usize,
}

impl Pages {
    /// Notes an entry, and returns whether no earlier page had it.
    pub(crate) fn is_new(&mut self, entry: &str) -> bool {
        self.entries.insert(entry.to_owned())
    }

    /// The cursor to go on with. The error is a flaw that ends the list.
    pub(crate) fn next_cursor(
        &mut self,
        result: Value<'_>,
        has_news: bool,
    ) -> Result<Option<String>, &'static str> {
        let cursor = match result.get("nextCursor") {
            Some(cursor) if cursor.kind() != Kind::Null => cursor.text(),
            _ => return Ok(None),
        };
        let cursor = cursor.ok_or("gives a `nextCursor` that is not a string, so it ends there")?;
        self.without_news = if has_news { 0 } else { self.without_news + 1 };
        if !self.cursors.insert(cursor.to_string()) {
            return Err(if self.cursors.contains("") {
                "gives an empty `nextCursor` that leads to no further page"
            } else {
                "repeats a `nextCursor`, so it ends there"
            });
        }
        if self.without_news >= MAX_PAGES_WITHOUT_NEWS {
            return Err(
                "gives a `nextCursor` on page after page with nothing new, so it ends there",
            );
        }
        Ok(Some(cursor.into_owned()))
    }
}
