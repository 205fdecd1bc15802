//! The comparison with PostgreSQL, whose privileges on columns judge each query.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::comparison::{Outcome, SCHEMA, compare};
use super::server::{hex, output_of};

/// The user `nobody`, since PostgreSQL does not run as root.
const UNPRIVILEGED_USER: u32 = 65534;
const INSUFFICIENT_PRIVILEGE: &str = "42501";
const READ_ONLY_TRANSACTION: &str = "25006";

/// A server of the test's own, on a socket in its folder.
struct Postgres {
    programs: PathBuf,
    folder: TempDir,
}

impl Postgres {
    fn start() -> Self {
        let versions = std::fs::read_dir("/usr/lib/postgresql").expect("Debian's postgresql");
        let newest = versions.map(|entry| entry.unwrap().path()).max().unwrap();
        let server = Self {
            programs: newest.join("bin"),
            folder: TempDir::new().unwrap(),
        };
        if server.owner() == 0 {
            chown(&server.folder, Some(UNPRIVILEGED_USER), None).unwrap();
        }
        let setup = [
            "--no-sync",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--username=postgres",
        ];
        output_of(server.command("initdb").args(setup), "");
        let options = format!(
            "-k {} -c listen_addresses= -c fsync=off",
            server.folder.path().display()
        );
        output_of(
            server
                .command("pg_ctl")
                .args(["start", "--log=log", "-o", &options]),
            "",
        );
        server
    }

    fn owner(&self) -> u32 {
        self.folder.path().metadata().unwrap().uid()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command
            .env_clear()
            .env("PGDATA", "data")
            .env("PGHOST", self.folder.path())
            .current_dir(&self.folder)
            .uid(self.owner());
        command
    }

    fn run(&self, script: &str) -> String {
        let options = [
            "--no-psqlrc",
            "--quiet",
            "--tuples-only",
            "--no-align",
            "--set=ON_ERROR_STOP=1",
            "--username=postgres",
        ];
        output_of(self.command("psql").args(options), script)
    }

    fn outcomes(&self, queries: &[String], conforming_strings: &str) -> Vec<Outcome> {
        let rows: String = queries.iter().map(|query| hex(query) + "\n").collect();
        let script = format!(
            "SET escape_string_warning = off; TRUNCATE queries; COPY queries (hex) FROM stdin;\n{rows}\\.\n\
             SELECT outcome(convert_from(decode(hex, 'hex'), 'UTF8'), '{conforming_strings}') \
             FROM queries ORDER BY position;"
        );
        let outcome = |line: &str| match line.strip_prefix("rows ") {
            Some(count) => Outcome::Rows(count.parse().unwrap()),
            None if matches!(line, INSUFFICIENT_PRIVILEGE | READ_ONLY_TRANSACTION) => {
                Outcome::Forbidden
            }
            None => Outcome::Invalid,
        };
        self.run(&script).lines().map(outcome).collect()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self
            .command("pg_ctl")
            .args(["stop", "--mode=immediate"])
            .output();
    }
}

#[test]
#[ignore = "needs Debian's postgresql"]
fn the_operator_agrees_with_postgresqls_privileges() {
    let server = Postgres::start();
    server.run(SCHEMA);
    server.run(include_str!("postgres.sql"));
    let functions = server.run("SELECT DISTINCT proname FROM pg_proc ORDER BY 1");
    let functions: Vec<_> = functions.lines().collect();
    for conforming_strings in ["on", "off"] {
        compare("postgres", &functions, |queries| {
            server.outcomes(queries, conforming_strings)
        });
    }
}
