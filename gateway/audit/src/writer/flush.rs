//! Moving the chain's pending lines to the open file, after the policies that they name. All of
//! this may block.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::chain::Chain;
use super::output::Output;
use super::{RefusalKind, Trail};
use crate::policy_text::PolicyText;
use crate::record::Summary;

impl Trail {
    /// Writes all that is pending, and returns whether that worked.
    pub fn flush(&self) -> bool {
        let mut output = self.output.lock();
        let result = self.try_flush(&mut output);
        let was_writable = self.writable.swap(result.is_ok(), Ordering::Relaxed);
        match &result {
            Err(error) if was_writable => {
                tracing::error!(%error, "cannot write the audit trail; calls are refused until it can be");
            }
            Ok(()) if !was_writable => tracing::info!("the audit trail can be written again"),
            _ => {}
        }
        result.is_ok()
    }

    fn try_flush(&self, output: &mut Output) -> io::Result<()> {
        if let Some(how) = output.displacement() {
            self.replace_displaced_file(output, how)?;
        }
        self.write(output, |_| {})
    }

    /// Writes the pending lines to the open file.
    ///
    /// `then` runs under the same lock that takes those lines, so what it adds to the chain comes
    /// first in the next write.
    pub(super) fn write(
        &self,
        output: &mut Output,
        then: impl FnOnce(&mut Chain),
    ) -> io::Result<()> {
        let new_lines_start = output.backlog.len();
        let mut chain = self.chain.lock();
        chain.move_pending_to(&mut output.backlog);
        let last_seq = chain.seq;
        then(&mut chain);
        drop(chain);

        self.copy_to_stdout(output, new_lines_start);
        output.store_policies(&self.folder)?;
        output.write_backlog()?;
        self.written.store(last_seq, Ordering::Release);
        Ok(())
    }

    /// Queues the backlog from byte `start` on for standard output. If the queue is full, the lines
    /// are counted for the next summary.
    fn copy_to_stdout(&self, output: &Output, start: usize) {
        let Some(stdout) = &output.stdout else {
            return;
        };
        let lines = output.backlog.get(start..).unwrap_or_default();
        if lines.is_empty() || stdout.offer(lines) {
            return;
        }
        let kind = RefusalKind {
            caller: None,
            cause: Summary::MISSING_FROM_STDOUT,
            rule: None,
        };
        let line_count = memchr::memchr_iter(b'\n', lines).count() as u64;
        self.refusal_limiter
            .count(kind, line_count, None, Summary::default);
    }

    /// Stores a policy's text ahead of any record that names it. If that fails, each write tries
    /// again first.
    pub fn store_policy(&self, policy: &PolicyText) {
        let is_stored = policy.keep(&self.folder).is_ok();
        let mut output = self.output.lock();
        output.policies_stored &= is_stored;
        output.policies.push(policy.clone());
    }

    /// Frees the texts of the policies that are no longer in force, which nothing else refers to.
    pub(super) fn drop_unused_policies(&self) {
        let mut output = self.output.lock();
        if output.policies_stored {
            output
                .policies
                .retain(|policy| Arc::strong_count(&policy.text) > 1);
        }
    }

    /// Signs and syncs everything. What cannot be written goes to the log, so that it is not lost.
    pub(super) fn close(&self) {
        self.chain.lock().checkpoint();
        let is_written = self.flush();
        let output = self.output.lock();
        if !is_written {
            self.log_unwritten(&output.backlog);
        }
        if let Err(error) = output.file.sync_data() {
            tracing::error!(%error, "cannot sync the audit trail");
        }
        if let Some(stdout) = &output.stdout {
            stdout.flush();
        }
    }

    /// Logs `backlog`, followed by the chain's pending lines.
    pub(super) fn log_unwritten(&self, backlog: &[u8]) {
        let lines = [backlog, &self.chain.lock().pending].concat();
        let records = String::from_utf8_lossy(&lines);
        tracing::error!(%records, "these audit records could not be written");
    }
}
