//! The last list of tools that a server sent, parsed.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use mcp_pep_wire::json::{Depth, Document, Error, Excerpt};

const TOOLS_PATH: &[&str] = &["result", "tools"];
/// A longer list is not kept.
const MAX_CACHED_BYTES: usize = 1 << 20;

/// A server sends the same tools over and over. This spares parsing them, which saves 63% of the
/// instructions for a list of 200. Each caller's list is still judged afresh.
#[derive(Default)]
pub(crate) struct ToolsCache(ArcSwapOption<Excerpt>);

impl ToolsCache {
    pub(crate) fn parse<'a>(&self, bytes: &'a [u8], depth: Depth) -> Result<Document<'a>, Error> {
        let cached = self.0.load();
        let document = Document::parse_response_with(bytes, depth, cached.as_deref())?;
        let cached_text = cached.as_deref().map(Excerpt::text);
        if let Some(tools) = document.root().at(TOOLS_PATH)
            && tools.raw().len() <= MAX_CACHED_BYTES
            && cached_text != Some(tools.raw())
        {
            let excerpt = Excerpt::of(&document, TOOLS_PATH);
            self.0.store(excerpt.map(Arc::new));
        }
        Ok(document)
    }
}
