//! The SQLite file's schema, which is format 1, and the SQL of each operation.

use std::error::Error;
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use mcp_pep_policy::Amount;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params};

use crate::store::step::encode_amount;
use crate::store::time::TIMEOUT;
use crate::store::{Action, Applied, Mode, Step, decode_amount, stored_text};

const FORMAT: u32 = 1;
/// The connection's settings. With them, a commit is with the operating system when it returns,
/// and on the disk after the next checkpoint.
const PRAGMAS: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -1024;";
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS entries (
        space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, expires INTEGER NOT NULL, PRIMARY KEY (space, key)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS by_expiry ON entries (expires);
    PRAGMA user_version = 1;";

/// Opens the file, or creates it for its owner alone.
pub(super) fn open(path: &Path) -> Result<Connection, Box<dyn Error>> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    let database = Connection::open(path)?;
    database.busy_timeout(TIMEOUT)?;
    // Without this, SQLite compiles a statement anew each time that its `LIMIT` is bound.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    let format = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    match format {
        0 => database.execute_batch(&[PRAGMAS, SCHEMA].concat())?,
        // Nothing is written to an existing file, so that a gateway can start on a full disk.
        FORMAT => database.execute_batch(PRAGMAS)?,
        newer => {
            return Err(format!("it has format {newer}, which this version cannot read").into());
        }
    }
    Ok(database)
}

pub(super) fn delete_expired(database: &Connection, now: i64) -> rusqlite::Result<usize> {
    database.execute("DELETE FROM entries WHERE expires <= ?1", [now])
}

/// Empties the write-ahead log. That syncs it, and leaves no copy of erased arguments in it.
pub(super) fn checkpoint(database: &Connection) -> rusqlite::Result<()> {
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
}

pub(super) fn get(
    database: &Connection,
    space: &str,
    key: &str,
    now: i64,
) -> rusqlite::Result<Option<String>> {
    let mut statement = database.prepare_cached(
        "SELECT value FROM entries WHERE space = ?1 AND key = ?2 AND expires > ?3",
    )?;
    statement
        .query_row(params![space, key, now], |row| text(row, 0))
        .optional()
}

pub(super) fn page(
    database: &Connection,
    space: &str,
    previous_key: &str,
    size: usize,
    now: i64,
) -> rusqlite::Result<Vec<(String, String)>> {
    let mut statement = database.prepare_cached(
        "SELECT key, value FROM entries WHERE space = ?1 AND key > ?2 AND expires > ?3 ORDER BY key LIMIT ?4",
    )?;
    let parameters = params![space, previous_key, now, size as i64];
    let rows = statement.query_map(parameters, |row| Ok((text(row, 0)?, text(row, 1)?)))?;
    rows.collect()
}

fn text(row: &Row<'_>, column: usize) -> rusqlite::Result<String> {
    Ok(stored_text(row.get_ref(column)?.as_bytes()?.to_vec()))
}

/// Checks every step, and then writes them all. The caller provides the transaction.
pub(super) fn apply(
    database: &Connection,
    steps: &[Step],
    mode: Mode,
    now: i64,
) -> rusqlite::Result<Applied> {
    for (index, step) in steps.iter().enumerate() {
        if !condition_holds(database, step, now)? {
            return Ok(Err(index));
        }
    }
    if mode == Mode::Commit {
        for step in steps {
            write(database, step, now)?;
        }
    }
    Ok(Ok(()))
}

fn condition_holds(database: &Connection, step: &Step, now: i64) -> rusqlite::Result<bool> {
    let Step { space, key, action } = step;
    match action {
        Action::Expect(expected) => Ok(get(database, space, key, now)? == *expected),
        Action::ExpectRoom(max_entries) => {
            let is_present = get(database, space, key, now)?.is_some();
            Ok(is_present || count(database, space, now)? < *max_entries)
        }
        Action::Spend { amount, max, .. } => {
            let spent = total_amount(database, space, now)?;
            Ok(spent.plus(*amount) <= *max)
        }
        Action::Put { .. }
        | Action::Keep { .. }
        | Action::Delete
        | Action::Clear
        | Action::Trim(_)
        | Action::Refund(_) => Ok(true),
    }
}

fn write(database: &Connection, step: &Step, now: i64) -> rusqlite::Result<()> {
    const PUT: &str = "INSERT OR REPLACE INTO entries VALUES (?1, ?2, ?3, ?4)";
    const KEEP: &str = "INSERT INTO entries VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET value = ?3, expires = ?4 WHERE expires < ?4";
    const DELETE: &str = "DELETE FROM entries WHERE space = ?1 AND key = ?2";
    const CLEAR: &str = "DELETE FROM entries WHERE space = ?1";
    const TRIM: &str = "DELETE FROM entries WHERE space = ?1 AND key IN (SELECT key FROM entries WHERE space = ?1 ORDER BY expires LIMIT max(0, (SELECT count(*) FROM entries WHERE space = ?1) - ?2))";
    const UPDATE: &str = "UPDATE entries SET value = ?3 WHERE space = ?1 AND key = ?2";

    let Step { space, key, action } = step;
    match action {
        Action::Expect(_) | Action::ExpectRoom(_) => Ok(()),
        Action::Put { value, expires } => {
            execute(database, PUT, params![space, key, value, expires])
        }
        Action::Keep { value, expires } => {
            execute(database, KEEP, params![space, key, value, expires])
        }
        Action::Delete => execute(database, DELETE, params![space, key]),
        Action::Clear => execute(database, CLEAR, params![space]),
        Action::Trim(max_entries) => execute(database, TRIM, params![space, *max_entries as i64]),
        Action::Spend {
            amount, expires, ..
        } => {
            let spent = get_amount(database, space, key, now)?;
            let value = encode_amount(spent.plus(*amount));
            execute(database, PUT, params![space, key, value, expires])
        }
        Action::Refund(amount) => {
            let spent = get_amount(database, space, key, now)?;
            let value = encode_amount(spent.minus(*amount));
            execute(database, UPDATE, params![space, key, value])
        }
    }
}

fn execute(database: &Connection, sql: &str, parameters: &[&dyn ToSql]) -> rusqlite::Result<()> {
    database.prepare_cached(sql)?.execute(parameters)?;
    Ok(())
}

fn count(database: &Connection, space: &str, now: i64) -> rusqlite::Result<usize> {
    let mut statement = database
        .prepare_cached("SELECT count(*) FROM entries WHERE space = ?1 AND expires > ?2")?;
    let count: u32 = statement.query_row(params![space, now], |row| row.get(0))?;
    Ok(count as usize)
}

/// The amount under one key, or zero if there is no such entry.
fn get_amount(database: &Connection, space: &str, key: &str, now: i64) -> rusqlite::Result<Amount> {
    match get(database, space, key, now)? {
        Some(value) => Ok(decode_amount(&value)),
        None => Ok(Amount::default()),
    }
}

pub(super) fn total_amount(
    database: &Connection,
    space: &str,
    now: i64,
) -> rusqlite::Result<Amount> {
    let mut statement =
        database.prepare_cached("SELECT value FROM entries WHERE space = ?1 AND expires > ?2")?;
    let values = statement.query_map(params![space, now], |row| row.get::<_, String>(0))?;
    let mut total = Amount::default();
    for value in values {
        total = total.plus(decode_amount(&value?));
    }
    Ok(total)
}
