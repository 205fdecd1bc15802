//! A substring search over the pinned names.

use mcp_pep_wire::case::fold;
use memchr::memmem::Finder;

/// A section's names as one text, so that a glob is tried only on those that contain its text.
#[derive(Clone, Debug, Default)]
pub(super) struct NameIndex {
    folded: String,
    /// Each name, and where it ends in `folded`.
    names: Vec<(String, usize)>,
}

impl NameIndex {
    pub(super) fn of<'a>(names: impl Iterator<Item = &'a String>) -> Self {
        let mut index = Self::default();
        for name in names {
            index.folded.extend([&fold(name), "\n"]);
            index.names.push((name.clone(), index.folded.len()));
        }
        index
    }

    /// Every name that contains `letters` in folded case, in order, and perhaps a few more.
    pub(super) fn containing<'a>(&'a self, letters: &'a str) -> impl Iterator<Item = &'a str> {
        let finder = Finder::new(letters);
        let mut from = 0;
        std::iter::from_fn(move || {
            let at = from + finder.find(self.folded.as_bytes().get(from..)?)?;
            let position = self.names.partition_point(|(_, end)| *end <= at);
            let (name, end) = self.names.get(position)?;
            from = *end;
            Some(name.as_str())
        })
    }
}
