//! Reading and changing entries in Redis, through `steps.lua`.

use std::sync::LazyLock;

use mcp_pep_policy::Amount;
use redis::Script;

use super::Redis;
use crate::error::StoreError;
use crate::store::step::encode_amount;
use crate::store::{Action, Applied, Mode, Page, Step, decode_amount, now, stored_text};

static STEPS_SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("steps.lua")));

/// A key and its value, which may not be UTF-8.
type RawEntry = (Vec<u8>, Vec<u8>);

/// The two Redis keys of a space.
pub(super) fn space_keys(prefix: &str, space: &str) -> [String; 2] {
    ["values", "expiries"].map(|part| format!("{prefix}{space}:{part}"))
}

impl Redis {
    pub(in crate::store) async fn apply(
        &self,
        steps: &[Step],
        mode: Mode,
    ) -> Result<Applied, StoreError> {
        let operation = match mode {
            Mode::Commit => "commit",
            Mode::Try => "try",
        };
        let mut script = STEPS_SCRIPT.prepare_invoke();
        script.arg(now()).arg(operation);
        for step in steps {
            let (name, value, limit, expires) = script_arguments(&step.action);
            script.key(&space_keys(&self.prefix, &step.space));
            script.arg((name, &step.key, value, limit, expires));
        }
        // The script numbers the steps from 1, and returns 0 if none failed.
        let failed_step: usize = self.run(&script).await?;
        match failed_step.checked_sub(1) {
            Some(index) => Ok(Err(index)),
            None => Ok(Ok(())),
        }
    }

    pub(in crate::store) async fn get(
        &self,
        space: &str,
        key: &str,
    ) -> Result<Option<String>, StoreError> {
        let mut script = STEPS_SCRIPT.key(&space_keys(&self.prefix, space));
        script.arg(now()).arg("get").arg(key);
        let value: Option<Vec<u8>> = self.run(&script).await?;
        Ok(value.map(stored_text))
    }

    pub(in crate::store) async fn totals(
        &self,
        spaces: &[String],
    ) -> Result<Vec<Amount>, StoreError> {
        let mut script = STEPS_SCRIPT.prepare_invoke();
        script.arg(now()).arg("totals");
        for space in spaces {
            script.key(&space_keys(&self.prefix, space));
        }
        let totals: Vec<Vec<u8>> = self.run(&script).await?;
        let decode = |total| decode_amount(&stored_text(total));
        Ok(totals.into_iter().map(decode).collect())
    }

    pub(in crate::store) async fn page(
        &self,
        space: &str,
        start: Option<&str>,
        size: usize,
    ) -> Result<Page, StoreError> {
        // A cursor may come from a URL, and Redis answers a bad one with an error.
        let Ok(cursor) = start.unwrap_or("0").parse::<u64>() else {
            return Ok(Page::default());
        };
        let mut script = STEPS_SCRIPT.key(&space_keys(&self.prefix, space));
        script.arg(now()).arg("page").arg(cursor).arg(size);
        let (next_cursor, entries): (String, Vec<RawEntry>) = self.run(&script).await?;
        let has_more = next_cursor != "0";
        let entries = entries
            .into_iter()
            .map(|(key, value)| (stored_text(key), stored_text(value)));
        Ok(Page {
            entries: entries.collect(),
            next: has_more.then_some(next_cursor),
        })
    }
}

/// An action as the script takes it: a name, a value, a limit and an expiry.
fn script_arguments(action: &Action) -> (&'static str, String, String, i64) {
    let unused = String::new;
    match action.clone() {
        Action::Expect(None) => ("absent", unused(), unused(), 0),
        Action::Expect(Some(value)) => ("equal", value, unused(), 0),
        Action::ExpectRoom(max_entries) => ("fewer", unused(), max_entries.to_string(), 0),
        Action::Put { value, expires } => ("put", value, unused(), expires),
        Action::Keep { value, expires } => ("keep", value, unused(), expires),
        Action::Delete => ("delete", unused(), unused(), 0),
        Action::Clear => ("clear", unused(), unused(), 0),
        Action::Trim(max_entries) => ("trim", unused(), max_entries.to_string(), 0),
        Action::Spend {
            amount,
            max,
            expires,
        } => ("spend", encode_amount(amount), encode_amount(max), expires),
        Action::Refund(amount) => ("refund", encode_amount(amount), unused(), 0),
    }
}
