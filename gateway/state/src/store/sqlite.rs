//! The default store: one SQLite file, format 1, worked by one thread.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use mcp_pep_policy::Amount;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use tokio::sync::oneshot;

use super::scheduling::yield_to_ready_tasks;
use super::{Action, Applied, Mode, PAGE_SIZE, Page, Step, encode_amount, now, stored_amount};
use crate::error::StoreError;

const FORMAT: u32 = 1;
const CLEANUP_INTERVAL: Duration = Duration::from_secs(1);
const MAX_BATCH_SIZE: usize = 64;
/// A commit is with the operating system when it returns, and on the disk after the next tidying.
const PRAGMAS: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -1024;";
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS entries (
        space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, expires INTEGER NOT NULL, PRIMARY KEY (space, key)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS by_expiry ON entries (expires);
    PRAGMA user_version = 1;";

/// A job that fails is dropped with no answer.
enum Job {
    Change(Change),
    Read(Read),
}

struct Change {
    steps: Vec<Step>,
    mode: Mode,
    reply: oneshot::Sender<Applied>,
}

impl Change {
    fn is_cancelled(&self) -> bool {
        self.reply.is_closed()
    }
}

struct Read {
    space: String,
    query: Query,
    reply: oneshot::Sender<Vec<(String, String)>>,
}

enum Query {
    Key(String),
    PageAfter(String),
}

pub struct Sqlite {
    jobs: mpsc::Sender<Job>,
    /// Wakes the thread, which a job alone does not.
    wake: mpsc::SyncSender<()>,
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self, String> {
        let open = || -> Result<_, Box<dyn std::error::Error>> {
            std::fs::OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(path)?;
            let database = Connection::open(path)?;
            database.busy_timeout(super::TIMEOUT)?;
            match database.pragma_query_value(None, "user_version", |row| row.get(0))? {
                0 => database.execute_batch(&[PRAGMAS, SCHEMA].concat())?,
                // Nothing is written, so that a gateway can start on a full disk.
                FORMAT => database.execute_batch(PRAGMAS)?,
                newer => {
                    return Err(
                        format!("it has format {newer}, which this version cannot read").into(),
                    );
                }
            }
            let ((jobs, queue), (wake, wake_ups)) = (mpsc::channel(), mpsc::sync_channel(1));
            std::thread::Builder::new()
                .name("store".into())
                .spawn(move || run_worker(database, &queue, &wake_ups))?;
            Ok(Self { jobs, wake })
        };
        open().map_err(|error| format!("cannot open {}: {error}", path.display()))
    }

    async fn run<T>(&self, job: impl FnOnce(oneshot::Sender<T>) -> Job) -> Result<T, StoreError> {
        let (reply, reply_receiver) = oneshot::channel();
        self.jobs
            .send(job(reply))
            .map_err(|_| StoreError::Unavailable)?;
        // Every other call that is ready adds its job first.
        yield_to_ready_tasks().await;
        if reply_receiver.is_empty() {
            self.wake.try_send(()).ok();
        }
        reply_receiver.await.map_err(|_| StoreError::Unavailable)
    }

    pub(super) async fn apply(&self, steps: Vec<Step>, mode: Mode) -> Result<Applied, StoreError> {
        self.run(|reply| Job::Change(Change { steps, mode, reply }))
            .await
    }

    async fn read(&self, space: &str, query: Query) -> Result<Vec<(String, String)>, StoreError> {
        self.run(|reply| {
            Job::Read(Read {
                space: space.to_owned(),
                query,
                reply,
            })
        })
        .await
    }

    pub(super) async fn get(&self, space: &str, key: &str) -> Result<Option<String>, StoreError> {
        Ok(self
            .read(space, Query::Key(key.to_owned()))
            .await?
            .pop()
            .map(|(_, value)| value))
    }

    pub(super) async fn page(&self, space: &str, start: Option<&str>) -> Result<Page, StoreError> {
        let entries = self
            .read(
                space,
                Query::PageAfter(start.unwrap_or_default().to_owned()),
            )
            .await?;
        let next = entries.get(PAGE_SIZE - 1).map(|(key, _)| key.clone());
        Ok(Page { entries, next })
    }
}

fn run_worker(
    mut database: Connection,
    queue: &mpsc::Receiver<Job>,
    wake_ups: &mpsc::Receiver<()>,
) {
    let (mut last_cleanup, mut changes) = (Instant::now(), 0);
    loop {
        let mut jobs = queue.try_iter().take(MAX_BATCH_SIZE).peekable();
        if jobs.peek().is_some() {
            run_batch(&mut database, jobs);
        } else if wake_ups.recv_timeout(CLEANUP_INTERVAL)
            == Err(mpsc::RecvTimeoutError::Disconnected)
        {
            return;
        }
        if last_cleanup.elapsed() >= CLEANUP_INTERVAL {
            database
                .execute("DELETE FROM entries WHERE expires <= ?1", [now()])
                .ok();
            // Emptying the log syncs it, and leaves no copy of erased arguments in it.
            if std::mem::replace(&mut changes, database.total_changes()) != changes {
                database
                    .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
                    .ok();
            }
            last_cleanup = Instant::now();
        }
    }
}

/// Reads come last, so that each sees every change that was asked for before it.
fn run_batch(database: &mut Connection, jobs: impl Iterator<Item = Job>) {
    let (mut changes, mut reads) = (Vec::new(), Vec::new());
    for job in jobs {
        match job {
            Job::Change(change) => changes.push(change),
            Job::Read(read) => reads.push(read),
        }
    }
    commit_and_reply(database, changes);
    for read in reads {
        read_and_reply(database, read).inspect_err(log_failure).ok();
    }
}

fn log_failure(error: &rusqlite::Error) {
    tracing::warn!(%error, "the store failed");
}

fn commit_and_reply(database: &mut Connection, mut changes: Vec<Change>) {
    if changes.iter().all(Change::is_cancelled) {
        return;
    }
    match commit_batch(database, &mut changes).inspect_err(log_failure) {
        Ok(outcomes) => changes
            .into_iter()
            .zip(outcomes)
            .for_each(|(change, applied)| _ = change.reply.send(applied)),
        // One of them must not fail the others.
        Err(_) if changes.len() > 1 => changes
            .into_iter()
            .for_each(|change| commit_and_reply(database, vec![change])),
        Err(_) => {}
    }
}

/// Each change sees those before it.
fn commit_batch(
    database: &mut Connection,
    changes: &mut Vec<Change>,
) -> rusqlite::Result<Vec<Applied>> {
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // A call that has given up must not spend, and the wait for the lock may have been long.
    changes.retain(|change| !change.is_cancelled());
    let each = changes
        .iter()
        .map(|change| apply(&transaction, &change.steps, change.mode, now()));
    let outcomes = each.collect::<Result<_, _>>()?;
    transaction.commit()?;
    Ok(outcomes)
}

fn apply(database: &Connection, steps: &[Step], mode: Mode, now: i64) -> rusqlite::Result<Applied> {
    for (index, step) in steps.iter().enumerate() {
        if !condition_holds(database, step, now)? {
            return Ok(Err(index));
        }
    }
    if mode == Mode::Commit {
        steps
            .iter()
            .try_for_each(|step| write(database, step, now))?;
    }
    Ok(Ok(()))
}

fn read_and_reply(
    database: &Connection,
    Read {
        space,
        query,
        reply,
    }: Read,
) -> rusqlite::Result<()> {
    if !reply.is_closed() {
        let found = match query {
            Query::Key(key) => {
                Vec::from_iter(value(database, &space, &key, now())?.map(|value| (key, value)))
            }
            Query::PageAfter(key) => page(database, &space, &key, now())?,
        };
        reply.send(found).ok();
    }
    Ok(())
}

fn value(
    database: &Connection,
    space: &str,
    key: &str,
    now: i64,
) -> rusqlite::Result<Option<String>> {
    let mut statement = database.prepare_cached(
        "SELECT value FROM entries WHERE space = ?1 AND key = ?2 AND expires > ?3",
    )?;
    statement
        .query_row(params![space, key, now], |row| row.get(0))
        .optional()
}

fn page(
    database: &Connection,
    space: &str,
    after: &str,
    now: i64,
) -> rusqlite::Result<Vec<(String, String)>> {
    let mut statement = database.prepare_cached(
        "SELECT key, value FROM entries WHERE space = ?1 AND key > ?2 AND expires > ?3 ORDER BY key LIMIT ?4",
    )?;
    statement
        .query_map(params![space, after, now, PAGE_SIZE as i64], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?
        .collect()
}

fn count(database: &Connection, space: &str, now: i64) -> rusqlite::Result<usize> {
    let mut statement = database
        .prepare_cached("SELECT count(*) FROM entries WHERE space = ?1 AND expires > ?2")?;
    statement
        .query_row(params![space, now], |row| row.get::<_, u32>(0))
        .map(|count| count as usize)
}

fn total(database: &Connection, space: &str, now: i64) -> rusqlite::Result<Amount> {
    let mut statement =
        database.prepare_cached("SELECT value FROM entries WHERE space = ?1 AND expires > ?2")?;
    let mut amounts = statement.query_map(params![space, now], |row| row.get::<_, String>(0))?;
    amounts.try_fold(Amount::default(), |total, spent| {
        Ok(total.plus(stored_amount(&spent?)))
    })
}

fn condition_holds(
    database: &Connection,
    Step { space, key, action }: &Step,
    now: i64,
) -> rusqlite::Result<bool> {
    Ok(match action {
        Action::Expect(expected) => value(database, space, key, now)? == *expected,
        Action::Fewer(max_entries) => {
            value(database, space, key, now)?.is_some()
                || count(database, space, now)? < *max_entries
        }
        Action::Spend { amount, max, .. } => total(database, space, now)?.plus(*amount) <= *max,
        Action::Put { .. }
        | Action::Keep { .. }
        | Action::Delete
        | Action::Clear
        | Action::Refund(_) => true,
    })
}

fn write(
    database: &Connection,
    Step { space, key, action }: &Step,
    now: i64,
) -> rusqlite::Result<()> {
    let run = |sql, values: &[&dyn rusqlite::ToSql]| {
        database.prepare_cached(sql)?.execute(values).map(drop)
    };
    let put = |value: &str, expires: &i64| {
        run(
            "INSERT OR REPLACE INTO entries VALUES (?1, ?2, ?3, ?4)",
            params![space, key, value, expires],
        )
    };
    let spent = || {
        value(database, space, key, now)
            .map(|spent| spent.map_or(Amount::default(), |spent| stored_amount(&spent)))
    };
    match action {
        Action::Expect(_) | Action::Fewer(_) => Ok(()),
        Action::Put { value, expires } => put(value, expires),
        Action::Keep { value, expires } => run(
            "INSERT INTO entries VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET value = ?3, expires = ?4 WHERE expires < ?4",
            params![space, key, value, expires],
        ),
        Action::Delete => run(
            "DELETE FROM entries WHERE space = ?1 AND key = ?2",
            params![space, key],
        ),
        Action::Clear => run("DELETE FROM entries WHERE space = ?1", params![space]),
        Action::Spend {
            amount, expires, ..
        } => put(&encode_amount(spent()?.plus(*amount)), expires),
        Action::Refund(amount) => run(
            "UPDATE entries SET value = ?3 WHERE space = ?1 AND key = ?2",
            params![space, key, encode_amount(spent()?.minus(*amount))],
        ),
    }
}
