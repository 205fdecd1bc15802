//! The thread that uses the SQLite file. It runs jobs in batches, and cleans up once a second.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use mcp_pep_policy::Amount;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::database;
use crate::store::{Applied, Mode, Step, now};

const CLEANUP_INTERVAL: Duration = Duration::from_secs(1);
const MAX_BATCH_SIZE: usize = 64;

/// One operation for the thread. A job that fails is dropped with no reply.
pub(super) enum Job {
    Change(Change),
    Read(Read),
    Totals(Totals),
}

pub(super) struct Change {
    pub(super) steps: Vec<Step>,
    pub(super) mode: Mode,
    pub(super) reply: oneshot::Sender<Applied>,
}

impl Change {
    fn is_cancelled(&self) -> bool {
        self.reply.is_closed()
    }
}

pub(super) struct Read {
    pub(super) space: String,
    pub(super) query: Query,
    pub(super) reply: oneshot::Sender<Vec<(String, String)>>,
}

pub(super) enum Query {
    Key(String),
    Page { previous_key: String, size: usize },
}

pub(super) struct Totals {
    pub(super) spaces: Vec<String>,
    pub(super) reply: oneshot::Sender<Vec<Amount>>,
}

/// Runs jobs until the store is dropped.
pub(super) fn run_worker(mut database: Connection, queue: &Receiver<Job>, wake_ups: &Receiver<()>) {
    let mut last_cleanup = Instant::now();
    let mut checkpointed_changes = 0;
    loop {
        let mut jobs = queue.try_iter().take(MAX_BATCH_SIZE).peekable();
        if jobs.peek().is_some() {
            run_batch(&mut database, jobs);
        } else if wake_ups.recv_timeout(CLEANUP_INTERVAL) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
        if last_cleanup.elapsed() >= CLEANUP_INTERVAL {
            database::delete_expired(&database, now()).ok();
            if database.total_changes() != checkpointed_changes {
                checkpointed_changes = database.total_changes();
                database::checkpoint(&database).ok();
            }
            last_cleanup = Instant::now();
        }
    }
}

/// Runs the changes and then the reads, so that each read sees every change queued before it.
fn run_batch(database: &mut Connection, jobs: impl Iterator<Item = Job>) {
    let mut changes = Vec::new();
    let mut reads = Vec::new();
    let mut sums = Vec::new();
    for job in jobs {
        match job {
            Job::Change(change) => changes.push(change),
            Job::Read(read) => reads.push(read),
            Job::Totals(totals) => sums.push(totals),
        }
    }
    commit_and_reply(database, changes);
    if !(reads.is_empty() && sums.is_empty())
        && let Err(error) = read_batch(database, reads, sums)
    {
        log_failure(&error);
    }
}

/// In one transaction, the file is locked once rather than once for each read.
fn read_batch(
    database: &mut Connection,
    reads: Vec<Read>,
    sums: Vec<Totals>,
) -> rusqlite::Result<()> {
    let transaction = database.transaction()?;
    let now = now();
    let mut replies = Vec::with_capacity(reads.len());
    for read in reads.into_iter().filter(|read| !read.reply.is_closed()) {
        match run_query(&transaction, &read.space, read.query, now) {
            Ok(entries) => replies.push((read.reply, entries)),
            Err(error) => log_failure(&error),
        }
    }
    // Replies that leave together wake the calls' thread once.
    for (reply, entries) in replies {
        reply.send(entries).ok();
    }
    for totals in sums {
        if let Err(error) = add_up_and_reply(&transaction, totals, now) {
            log_failure(&error);
        }
    }
    Ok(())
}

fn commit_and_reply(database: &mut Connection, mut changes: Vec<Change>) {
    if changes.iter().all(Change::is_cancelled) {
        return;
    }
    match commit_batch(database, &mut changes) {
        Ok(outcomes) => {
            for (change, applied) in changes.into_iter().zip(outcomes) {
                change.reply.send(applied).ok();
            }
        }
        Err(error) => {
            log_failure(&error);
            // Each change is tried again alone, so that one cannot fail the others.
            if changes.len() > 1 {
                for change in changes {
                    commit_and_reply(database, vec![change]);
                }
            }
        }
    }
}

/// Applies the changes in one transaction, in which each sees those before it. Cancelled changes
/// are removed from the list, and the outcomes are those of the rest.
fn commit_batch(
    database: &mut Connection,
    changes: &mut Vec<Change>,
) -> rusqlite::Result<Vec<Applied>> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // A call that has given up must not spend, and the wait for the lock may have been long.
    changes.retain(|change| !change.is_cancelled());
    let mut outcomes = Vec::with_capacity(changes.len());
    for change in changes {
        let applied = database::apply(&transaction, &change.steps, change.mode, now())?;
        outcomes.push(applied);
    }
    transaction.commit()?;
    Ok(outcomes)
}

fn run_query(
    database: &Connection,
    space: &str,
    query: Query,
    now: i64,
) -> rusqlite::Result<Vec<(String, String)>> {
    match query {
        Query::Key(key) => {
            let value = database::get(database, space, &key, now)?;
            Ok(Vec::from_iter(value.map(|value| (key, value))))
        }
        Query::Page { previous_key, size } => {
            database::page(database, space, &previous_key, size, now)
        }
    }
}

fn add_up_and_reply(database: &Connection, totals: Totals, now: i64) -> rusqlite::Result<()> {
    let mut amounts = Vec::with_capacity(totals.spaces.len());
    for space in &totals.spaces {
        amounts.push(database::total_amount(database, space, now)?);
    }
    totals.reply.send(amounts).ok();
    Ok(())
}

fn log_failure(error: &rusqlite::Error) {
    tracing::warn!(%error, "the store failed");
}
