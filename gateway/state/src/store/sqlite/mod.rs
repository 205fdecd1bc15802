//! The default store: one SQLite file. Calls send their jobs to the one thread that uses the file.

mod database;
mod scheduling;
mod worker;

use std::error::Error;
use std::path::Path;
use std::sync::mpsc;

use mcp_pep_policy::Amount;
use tokio::sync::oneshot;

use super::{Applied, Mode, Page, Step};
use crate::error::StoreError;
use scheduling::yield_to_ready_tasks;
use worker::{Change, Job, Query, Read, Totals, run_worker};

pub(crate) struct Sqlite {
    jobs: mpsc::Sender<Job>,
    /// The signal that wakes the thread. A job alone does not, so that jobs gather into batches.
    wake: mpsc::SyncSender<()>,
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        Self::start_worker(path).map_err(|error| format!("cannot open {}: {error}", path.display()))
    }

    fn start_worker(path: &Path) -> Result<Self, Box<dyn Error>> {
        let database = database::open(path)?;
        let (jobs, queue) = mpsc::channel();
        let (wake, wake_ups) = mpsc::sync_channel(1);
        std::thread::Builder::new()
            .name("store".into())
            .spawn(move || run_worker(database, &queue, &wake_ups))?;
        Ok(Self { jobs, wake })
    }

    pub(super) async fn apply(&self, steps: Vec<Step>, mode: Mode) -> Result<Applied, StoreError> {
        let (reply, reply_receiver) = oneshot::channel();
        let change = Change { steps, mode, reply };
        self.run(Job::Change(change), reply_receiver).await
    }

    pub(super) async fn get(&self, space: &str, key: &str) -> Result<Option<String>, StoreError> {
        let mut entries = self.read(space, Query::Key(key.to_owned())).await?;
        Ok(entries.pop().map(|(_, value)| value))
    }

    pub(super) async fn page(
        &self,
        space: &str,
        start: Option<&str>,
        size: usize,
    ) -> Result<Page, StoreError> {
        let previous_key = start.unwrap_or_default().to_owned();
        let entries = self.read(space, Query::Page { previous_key, size }).await?;
        // Only a full page can have another after it.
        let next = entries
            .get(size.saturating_sub(1))
            .map(|(key, _)| key.clone());
        Ok(Page { entries, next })
    }

    pub(super) async fn totals(&self, spaces: Vec<String>) -> Result<Vec<Amount>, StoreError> {
        let (reply, reply_receiver) = oneshot::channel();
        let totals = Totals { spaces, reply };
        self.run(Job::Totals(totals), reply_receiver).await
    }

    async fn read(&self, space: &str, query: Query) -> Result<Vec<(String, String)>, StoreError> {
        let (reply, reply_receiver) = oneshot::channel();
        let read = Read {
            space: space.to_owned(),
            query,
            reply,
        };
        self.run(Job::Read(read), reply_receiver).await
    }

    /// Queues a job, and waits for its reply.
    async fn run<T>(
        &self,
        job: Job,
        reply_receiver: oneshot::Receiver<T>,
    ) -> Result<T, StoreError> {
        self.jobs.send(job).map_err(|_| StoreError::Unavailable)?;
        // Every other call that is ready adds its job first, so that they share one transaction.
        yield_to_ready_tasks().await;
        if reply_receiver.is_empty() {
            // If the channel is full, the thread has a wake-up waiting already.
            self.wake.try_send(()).ok();
        }
        reply_receiver.await.map_err(|_| StoreError::Unavailable)
    }
}
