use super::{Depth, Document, Node};

/// A container that was checked and indexed once, so that the same text need not be again.
#[derive(Debug)]
pub struct Excerpt {
    text: Box<str>,
    /// How it was read: how many containers enclosed it, and under which limits.
    place: (usize, Depth),
    /// With offsets from the start of `text`.
    inside: Vec<Node>,
}

impl Excerpt {
    /// `path` is the keys that lead to it.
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

    /// If this stands at `start`, adds its index to `nodes` and returns where it ends.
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
