//! Following the cursors of a list to its end, also where the server gets them wrong.

use foldhash::HashSet;
use mcp_pep_wire::json::{Kind, Value};

pub(crate) const MAX_PAGES: usize = 1000;
/// Some servers give a new cursor with every page, also past the end of the list.
const MAX_PAGES_WITHOUT_PROGRESS: usize = 20;

/// What the pages of one list have held so far.
#[derive(Default)]
pub(crate) struct Pages {
    entries: HashSet<String>,
    cursors: HashSet<String>,
    /// How many pages in a row have brought the list no further.
    pages_without_progress: usize,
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
        made_progress: bool,
    ) -> Result<Option<String>, &'static str> {
        let cursor = match result.get("nextCursor") {
            Some(cursor) if cursor.kind() != Kind::Null => cursor.text(),
            _ => return Ok(None),
        };
        let cursor = cursor.ok_or("gives a `nextCursor` that is not a string, so it ends there")?;
        if made_progress {
            self.pages_without_progress = 0;
        } else {
            self.pages_without_progress += 1;
        }
        if !self.cursors.insert(cursor.to_string()) {
            return Err(if self.cursors.contains("") {
                "gives an empty `nextCursor` that leads to no further page"
            } else {
                "repeats a `nextCursor`, so it ends there"
            });
        }
        if self.pages_without_progress >= MAX_PAGES_WITHOUT_PROGRESS {
            return Err(
                "gives a `nextCursor` on page after page with nothing new, so it ends there",
            );
        }
        Ok(Some(cursor.into_owned()))
    }
}
