//! Pages of long lists.

/// One page of a list.
pub(crate) struct Paged<T> {
    pub(crate) items: Vec<T>,
    /// Where the next page starts, if there may be one.
    pub(crate) next: Option<String>,
}

/// Where one page lies in a list whose length is known.
pub(crate) struct PagePosition {
    /// How many items come before the page.
    pub(crate) skipped: usize,
    pub(crate) shown: usize,
    pub(crate) total: usize,
    /// Where the pages before and after it start.
    pub(crate) previous: Option<String>,
    pub(crate) next: Option<String>,
}

impl PagePosition {
    /// `start_of` names the start of the page whose first item has a given index.
    pub(super) fn new(
        skipped: usize,
        page_size: usize,
        total: usize,
        start_of: impl Fn(usize) -> Option<String>,
    ) -> Self {
        let skipped = skipped.min(total);
        let previous = match skipped {
            0 => None,
            // The first page has no start, so that it also shows whatever arrives ahead of it.
            _ if skipped <= page_size => Some(String::new()),
            _ => start_of(skipped - page_size),
        };
        let end = total.min(skipped + page_size);
        Self {
            skipped,
            shown: end - skipped,
            total,
            previous,
            next: start_of(end).filter(|_| end < total),
        }
    }
}
