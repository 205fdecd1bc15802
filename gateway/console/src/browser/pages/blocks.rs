//! The page of blocks.

use askama::Template;
use http::Response;
use mcp_pep_common::net::Body;
use mcp_pep_state::blocks::{Block, Party};
use serde_json::json;

use crate::browser::layout::{Site, Tab};
use crate::browser::markup::{escaped, relative_time};

pub(in crate::browser) fn blocks(site: &Site, blocks: &[Block], is_admin: bool) -> Response<Body> {
    #[derive(Template)]
    #[template(path = "blocks.html")]
    struct Page<'a> {
        site: &'a Site,
        /// The blocks, each with its party as JSON for the form that removes it.
        blocks: Vec<(&'a Block, String)>,
        is_admin: bool,
    }
    let blocks = blocks
        .iter()
        .map(|block| (block, json!(block.who).to_string()))
        .collect();
    let page = Page {
        site,
        blocks,
        is_admin,
    };
    site.tab(Tab::BLOCKS, &page)
}
