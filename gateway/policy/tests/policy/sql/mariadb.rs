//! The comparison with MariaDB, whose privileges on columns judge each query.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::comparison::{Outcome, SCHEMA, compare};
use super::server::{hex, output_of};

/// Access is denied to a table, or to a column.
const DENIED: [&str; 2] = ["1142", "1143"];

/// A server of the test's own, on a socket in its folder.
struct MariaDb {
    process: Child,
    folder: TempDir,
}

impl MariaDb {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().display();
        let options = ["--no-defaults".to_owned(), format!("--datadir={path}/data")];
        let setup = ["--auth-root-authentication-method=normal", "--skip-test-db"];
        output_of(
            Command::new("mariadb-install-db")
                .args(&options)
                .args(setup),
            "",
        );
        let process = Command::new("/usr/sbin/mariadbd")
            .args(&options)
            .args([
                "--user=root",
                "--skip-networking",
                &format!("--socket={path}/socket"),
            ])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self { process, folder };
        for _ in 0..600 {
            if server
                .client("root")
                .stdin(Stdio::null())
                .output()
                .unwrap()
                .status
                .success()
            {
                return server;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!("MariaDB did not start");
    }

    fn client(&self, user: &str) -> Command {
        let mut command = Command::new("mariadb");
        command
            .args([
                "--no-defaults",
                "--batch",
                "--skip-column-names",
                "--user",
                user,
                "--socket",
            ])
            .arg(self.folder.path().join("socket"));
        command
    }

    fn outcomes(&self, queries: &[String], mode: &str) -> Vec<Outcome> {
        // A procedure runs in the mode in which it was created.
        let procedure = include_str!("mariadb.sql");
        let setup = format!(
            "USE main; SET sql_mode = '{mode}'; DROP USER IF EXISTS analyst@localhost; DROP PROCEDURE IF EXISTS outcome;\n{procedure}"
        );
        output_of(&mut self.client("root"), &setup);
        let calls: String = queries
            .iter()
            .map(|query| format!("CALL outcome(x'{}');\n", hex(query)))
            .collect();
        let mut outcomes = Vec::new();
        let mut rows = 0;
        for line in output_of(self.client("analyst").arg("main"), &calls).lines() {
            let Some(number) = line.strip_prefix("outcome ") else {
                rows += 1;
                continue;
            };
            outcomes.push(match number {
                "0" => Outcome::Rows(rows),
                _ if DENIED.contains(&number) => Outcome::Forbidden,
                _ => Outcome::Invalid,
            });
            rows = 0;
        }
        outcomes
    }
}

impl Drop for MariaDb {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs Debian's mariadb-server-core and mariadb-client-core"]
fn the_operator_agrees_with_mariadbs_privileges() {
    let server = MariaDb::start();
    output_of(
        &mut server.client("root"),
        &format!("CREATE DATABASE main; USE main; {SCHEMA}"),
    );
    for mode in ["", "ANSI_QUOTES,NO_BACKSLASH_ESCAPES"] {
        compare("mysql", &["quote"], |queries| {
            server.outcomes(queries, mode)
        });
    }
}
