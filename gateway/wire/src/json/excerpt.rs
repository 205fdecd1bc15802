//! A cached part of a document, which the parser skips when it meets the same text again.

use super::{Depth, Document, Node};

/// A container that was checked and indexed once, so that the same text need not be again.
#[derive(Debug)]
pub struct Excerpt {
    text: Box<str>,
    /// The number of containers around it, and the limits under which it was parsed.
    place: (usize, Depth),
    /// The nodes inside it, with offsets from the start of `text`.
    inside: Vec<Node>,
}

impl Excerpt {
    /// The container that the keys in `path` lead to.
    pub fn of(document: &Document<'_>, path: &[&str]) -> Option<Self> {
        let value = document.root().at(path)?;
        let start = value.span().start as u32;
        let moved = |node: &Node| Node {
            start: node.start - start,
            end: node.end - start,
            ..*node
        };
        let inside = value.descendants().iter().map(moved).collect();
        Some(Self {
            text: value.raw().into(),
            place: (path.len(), document.depth),
            inside,
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// If `text` has this excerpt at `start`, adds its index to `nodes` and returns where it ends.
    pub(super) fn reuse_index(
        &self,
        text: &str,
        start: usize,
        place: (usize, Depth),
        nodes: &mut Vec<Node>,
    ) -> Option<usize> {
        if place != self.place || !text.get(start..)?.starts_with(&*self.text) {
            return None;
        }
        let offset = start as u32;
        let moved = |node: &Node| Node {
            start: node.start + offset,
            end: node.end + offset,
            ..*node
        };
        nodes.extend(self.inside.iter().map(moved));
        Some(start + self.text.len())
    }
}
