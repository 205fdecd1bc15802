//! Entries in the store's list of blocks that cannot be read as they were written. Each still
//! blocks whoever it can be traced to.

use std::collections::BTreeMap;

use mcp_pep_common::text::truncated;
use serde::Deserialize;

use super::{Block, Blocked, SubjectKind};

const REASON: &str = "This block's entry in the store is damaged.";

/// The blocks that each damaged entry stands for, by the entry's key.
#[derive(Default)]
pub(super) struct DamagedEntries(BTreeMap<String, Vec<Block>>);

impl DamagedEntries {
    /// Takes the keys and values that are damaged now, logs the new ones, and returns their blocks.
    /// `missing` are the blocks that have left the store since the last update.
    pub(super) fn update(&mut self, entries: &[(&str, &str)], missing: &[Block]) -> Vec<Block> {
        let mut earlier = std::mem::take(&mut self.0);
        for &(key, value) in entries {
            let blocks = earlier
                .remove(key)
                .unwrap_or_else(|| recover(key, value, missing));
            self.0.insert(key.to_owned(), blocks);
        }
        self.0.values().flatten().cloned().collect()
    }

    /// The keys of the damaged entries that block `who`.
    pub(super) fn keys_of(&self, who: &Blocked) -> Vec<String> {
        let mut keys = Vec::new();
        for (key, blocks) in &self.0 {
            if blocks.iter().any(|block| block.who == *who) {
                keys.push(key.clone());
            }
        }
        keys
    }
}

/// Makes the blocks that a damaged entry stands for. An entry that names nobody is taken to be
/// the blocks that went missing as it appeared.
fn recover(key: &str, value: &str, missing: &[Block]) -> Vec<Block> {
    let mut subjects = subjects_in([key, value]);
    if subjects.is_empty() {
        subjects.extend(missing.iter().map(|block| block.who.clone()));
    }
    let outcome = if subjects.is_empty() {
        "it names nobody, so check that `mcp-pep block` lists everyone who should be blocked"
    } else {
        "its subject stays blocked until an admin lifts the block"
    };
    tracing::error!(
        key = &*truncated(key),
        "a block in the store is damaged; {outcome}"
    );
    let new_block = |who| Block {
        who,
        by: String::new(),
        by_name: None,
        time: String::new(),
        reason: REASON.to_owned(),
    };
    subjects.into_iter().map(new_block).collect()
}

/// Whom an entry's key and value name. If only a name is left, it counts as a user's and as an
/// agent's, at every issuer.
pub(crate) fn subjects_in(texts: [&str; 2]) -> Vec<Blocked> {
    let mut subjects = Vec::new();
    for text in texts {
        if let Ok(who) = serde_json::from_str(text) {
            subjects.push(who);
        } else if let Some(name) = name_in(text)
            && !texts.iter().any(|text| names_exactly(text, &name))
        {
            subjects.extend([SubjectKind::User, SubjectKind::Agent].map(|kind| Blocked {
                kind,
                name: name.clone(),
                issuer: None,
            }));
        }
    }
    subjects
}

/// Whether `text` is a whole subject that has this name.
fn names_exactly(text: &str, name: &str) -> bool {
    serde_json::from_str::<Blocked>(text).is_ok_and(|who| who.name == name)
}

/// The member `name` of JSON that may be broken anywhere else.
fn name_in(text: &str) -> Option<String> {
    let (_, rest) = text.split_once(r#""name":"#)?;
    String::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
}
