//! The last list of tools that a server sent, parsed.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use mcp_pep_wire::json::{Depth, Document, Error, Excerpt};

const TOOLS_PATH: &[&str] = &["result", "tools"];
/// A longer list is not kept.
const MAX_CACHED_BYTES: usize = 1 << 20;

/// A server sends the same tools over and over. This spares parsing them; each caller's list is
/// still judged afresh.
#[derive(Default)]
pub(crate) struct ToolsCache(ArcSwapOption<Excerpt>);

impl ToolsCache {
    pub(crate) fn parse<'a>(&self, bytes: &'a [u8], depth: Depth) -> Result<Document<'a>, Error> {
        let cached = self.0.load();
        let document = Document::parse_response_with(bytes, depth, cached.as_deref())?;
        let is_new = |tools: &str| {
            cached
                .as_deref()
                .is_none_or(|cached| cached.text() != tools)
        };
        if document
            .root()
            .at(TOOLS_PATH)
            .is_some_and(|tools| tools.raw().len() <= MAX_CACHED_BYTES && is_new(tools.raw()))
        {
            self.0
                .store(Excerpt::of(&document, TOOLS_PATH).map(Arc::new));
        }
        Ok(document)
    }
}
