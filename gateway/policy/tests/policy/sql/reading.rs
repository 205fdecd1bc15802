//! What is true, false and unknown.

use super::DIALECTS;
use crate::support::{check, truth};

fn sql(dialect: &str, keys: &str) -> String {
    format!("sql: {{ dialect: {dialect}, {keys} }}")
}

#[test]
fn only_the_listed_statements_pass() {
    for dialect in DIALECTS {
        check(
            &sql(dialect, ""),
            &["SELECT * FROM t;", "VALUES (1)", "SELECT 'a;b' -- c"],
            &[
                "DELETE FROM t",
                "DROP TABLE t",
                "TABLE t",
                "SELECT 1; SELECT 2",
                "SELECT a INTO u FROM t",
                "SELECT a FROM t FOR UPDATE",
                "WITH d AS (DELETE FROM t RETURNING a) SELECT a FROM d",
            ],
            &[
                "",
                "SELECT (",
                "SELECT 1 a END",
                "SELECT 1 -- ; DROP TABLE t",
                "SELECT 1\0",
            ],
        );
        check(
            &sql(
                dialect,
                "statements: insert, tables: t, without_columns: ssn, max_rows: 1",
            ),
            &[
                "INSERT INTO t (a) VALUES (1), (2)",
                "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING",
            ],
            &[
                "VALUES (1) LIMIT 1",
                "INSERT INTO u VALUES (1)",
                "INSERT INTO t SELECT a FROM t",
                "INSERT INTO t VALUES (1) RETURNING a",
                "INSERT INTO t VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2",
            ],
            &[],
        );
        check(
            &sql(
                dialect,
                "statements: [select, update, delete], tables: t, without_columns: ssn",
            ),
            &[
                "UPDATE t SET a = a + 1 WHERE b = 2 RETURNING a",
                "DELETE FROM t WHERE a IN (SELECT a FROM t)",
            ],
            &[
                "UPDATE t SET a = ssn",
                "DELETE FROM t RETURNING *",
                "UPDATE t SET a = (SELECT a FROM u)",
                "DELETE FROM t USING u",
                "WITH u AS (SELECT 1) DELETE FROM u",
                "WITH u AS (SELECT 1) UPDATE u SET a = 1",
            ],
            &[],
        );
    }
    let replacements = [
        "REPLACE INTO t VALUES (1)",
        "INSERT OR REPLACE INTO t VALUES (1)",
    ];
    check(
        &sql("sqlite", "statements: insert"),
        &[],
        &replacements,
        &[],
    );
    check(
        &sql("sqlite", "statements: [insert, delete]"),
        &replacements,
        &[],
        &[],
    );
    assert_eq!(
        truth(
            "args.x: { sql: { dialect: sqlite } }",
            "",
            r#"{"x":["SELECT 1"]}"#
        ),
        None
    );
}

#[test]
fn a_table_is_named_as_its_database_reads_names() {
    let from = |names: &[&str]| {
        names
            .iter()
            .map(|name| format!("SELECT 1 FROM {name}"))
            .collect::<Vec<_>>()
    };
    let tables = "tables: [orders, 'crm.*', 'p*', 'information_schema.*']";
    for (dialect, keys, allowed, refused) in [
        (
            "postgres",
            tables,
            &["ORDERS", "crm.a", "information_schema.columns"][..],
            &[
                "\"Orders\"",
                "other.orders",
                "crm",
                "\"crm.a\"",
                "a.crm.b",
                "pg_stats",
            ][..],
        ),
        ("mysql", tables, &["`orders`", "crm.a"], &["Orders"]),
        ("sqlite", tables, &["[ORDERS]"], &["pragma_optimize"]),
        (
            "postgres",
            "",
            &["a.b"],
            &["pg_stats", "pg_catalog.pg_authid"],
        ),
        (
            "mysql",
            "",
            &["a.b"],
            &["mysql.user", "information_schema.column_statistics"],
        ),
        (
            "sqlite",
            "",
            &["a.b"],
            &["sqlite_stat4", "main.SQLITE_DBPAGE"],
        ),
    ] {
        from(allowed)
            .iter()
            .for_each(|query| check(&sql(dialect, keys), &[query], &[], &[]));
        from(refused)
            .iter()
            .for_each(|query| check(&sql(dialect, keys), &[], &[query], &[]));
    }
}

#[test]
fn a_forbidden_column_cannot_be_read_without_its_name() {
    let keys = "without_columns: ssn";
    for dialect in DIALECTS {
        check(
            &sql(dialect, keys),
            &[
                "SELECT count(*), 'ssn' FROM t",
                "SELECT * FROM (SELECT a FROM t) x",
                "WITH x AS (SELECT a FROM t) SELECT x.* FROM x, t",
            ],
            &[
                "SELECT \"SSN\" FROM t",
                "SELECT * FROM t",
                "SELECT t.* FROM t",
                "SELECT a FROM t NATURAL JOIN u",
                "SELECT b FROM t x(a, b)",
            ],
            &[
                "SELECT t.'ssn' FROM t",
                "SELECT a FROM t JOIN u USING ('ssn')",
            ],
        );
    }
    check(
        &sql("postgres", keys),
        &[
            "SELECT count(*) AS t FROM t ORDER BY t",
            "SELECT t.tags[1] FROM t WHERE a = $1",
        ],
        &[
            "SELECT t FROM t",
            "SELECT global FROM t global",
            "SELECT é FROM t É",
            "SELECT to_json(x) FROM t x",
            "SELECT t.to_json FROM t",
        ],
        &[
            "SELECT (t).a FROM t",
            r#"SELECT U&"\0073sn" FROM t"#,
            "SELECT text true FROM t text",
        ],
    );
    check(
        &sql("sqlite", keys),
        &["SELECT t FROM t WHERE a=?"],
        &["SELECT rowid FROM t"],
        &[],
    );
    check(
        &sql("mysql", keys),
        &["SELECT a 'é' FROM t"],
        &["SELECT _rowid FROM t", "SELECT `ssn ` FROM t"],
        &[
            "SELECT SQL_CACHE * FROM t",
            "SELECT `śsn` FROM t",
            "SELECT ? FROM t",
            "SELECT 1 /*! , 2 */",
            "SELECT 1 --1",
            r"SELECT '\', 1 -- '",
            "SELECT @a := 1",
        ],
    );
}

#[test]
fn a_function_is_pure_or_listed() {
    check(
        &sql("postgres", "functions: [score, 'geo.*', mood]"),
        &[
            "SELECT LOWER('a'), Score(1), geo.near(1), 'ok'::mood",
            "SELECT e.value FROM json_each('{}') e",
        ],
        &[
            "SELECT pg_sleep(1)",
            "SELECT other.lower('a')",
            "SELECT 1 FROM dblink('a', 'b')",
            "SELECT sleep(1)",
        ],
        &[
            "SELECT f.pg_sleep FROM abs(1) f",
            "SELECT 'a'::regclass",
            "SELECT 1 <-> 2",
        ],
    );
    check(
        &sql("mysql", ""),
        &["SELECT ifnull(1, 2)"],
        &["SELECT load_file('a')", "SELECT sleep(1)"],
        &["SELECT 1 INTO OUTFILE 'a'"],
    );
    check(
        &sql("sqlite", ""),
        &["SELECT iif(1, 2, 3)"],
        &["SELECT load_extension('a')"],
        &["SELECT 1 FROM t WHERE t MATCH 'a'"],
    );
}

#[test]
fn the_limit_is_a_number_on_the_outermost_query() {
    check(
        &sql("postgres", "max_rows: 10"),
        &[
            "SELECT a FROM t LIMIT 10 OFFSET 99",
            "SELECT 1 UNION SELECT 2 LIMIT 1",
            "SELECT a FROM t OFFSET 1 FETCH FIRST ROW ONLY",
        ],
        &[
            "SELECT a FROM t",
            "SELECT a FROM t -- limit 10",
            "SELECT a FROM t LIMIT 11",
            "SELECT a FROM t LIMIT ALL",
            "SELECT a FROM t LIMIT $1",
            "SELECT a FROM t LIMIT 18446744073709551617",
            "SELECT a FROM t ORDER BY a FETCH FIRST 1 ROW WITH TIES",
            "SELECT a FROM t UNION (SELECT 1 LIMIT 1)",
        ],
        &["SELECT a FROM t LIMIT 0x1"],
    );
    check(
        &sql("sqlite", "max_rows: 10"),
        &["SELECT a FROM t LIMIT 99, 10"],
        &["SELECT a FROM t LIMIT -1", "SELECT a FROM t LIMIT 10, 99"],
        &[],
    );
}

#[test]
fn a_name_from_with_hides_a_table_only_where_the_database_agrees() {
    let own_definition = "WITH u AS (SELECT a FROM u) SELECT a FROM u";
    let nested =
        "WITH u AS (SELECT 1 a) SELECT a FROM (WITH v AS (SELECT a FROM u) SELECT a FROM v) x";
    check(
        &sql("postgres", "tables: t"),
        &[nested],
        &[own_definition],
        &[],
    );
    check(
        &sql("mysql", "tables: t"),
        &[],
        &[own_definition, nested],
        &[],
    );
    check(
        &sql("sqlite", "tables: t"),
        &[own_definition, nested],
        &[],
        &[],
    );
}
