//! The wire crate, through its public API.
#![cfg(test)]

mod case;
mod decimal;
mod generate;
mod http1;
mod http1_oracle;
mod json;
mod lines;
mod message;
mod mirror;
mod oracle;
mod skim;
mod splice;
mod sse;
mod translate;

use mcp_pep_wire::json::{Depth, Document};

fn parse(text: &str) -> Document<'_> {
    Document::parse(text.as_bytes(), Depth::whole(128))
        .unwrap_or_else(|error| panic!("{text}: {error}"))
}
