//! The policy crate, through its public API.
#![cfg(test)]

mod allowed_arguments;
mod audit;
mod caller;
mod decision;
mod detectors;
mod diagnostics;
mod encoded_slashes;
mod file_paths;
mod files;
mod globs;
mod history;
mod laws;
mod learning;
mod limits;
mod listing;
mod matching;
mod near_misses;
mod numbers;
mod obligations;
mod operators;
mod patient;
mod resources;
mod results;
mod schemas;
mod scopes;
mod sql;
mod support;
mod unknown;
mod unused;
mod yaml;
mod yaml_edits;
