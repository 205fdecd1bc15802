//! Strings that a server may resolve as file paths.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{call, check, deny_when, seeded, truth, truth_of};

#[test]
fn another_spelling_of_a_path_passes_no_string_test() {
    let spellings = [
        "/d/.env/",
        "/d/.env/.",
        "/d/.env//",
        "/d/.env/x/..",
        "//d/./.env/",
        "/../d/.env/",
    ];
    for test in [
        "eq: /d/.env",
        "in: [/a, /d/.env]",
        "suffix: /.env",
        r"matches: '.*\.env'",
    ] {
        check(
            test,
            &["/d/.env"],
            &["/d/.envrc", "/d//a/", "/d/./a/../b"],
            &spellings,
        );
    }
    for test in ["ne: /d/.env", "not_in: [/d/.env]"] {
        check(test, &["/d//a/"], &["/d/.env"], &spellings);
    }
    let config = ["/d/.git//config", "/d/.git/./config", "/d/.git/x/../config"];
    check("suffix: /.git/config", &["/d//.git/config"], &[], &config);
    check("contains: .git/config", &[], &[], &config);
    check(
        "prefix: /d/key/",
        &["/d/key//a"],
        &["/d/keys//a"],
        &["/d//key/a", "/d//key/", "/d/key/../a"],
    );
    check(
        "suffix: /.ENV, ignore_case: true",
        &[],
        &[],
        &["/d/.Env/", "FILE:///d/.%45nv"],
    );
    check("max_length: 1", &["/"], &["/a"], &["//", "/a/.."]);
    assert_eq!(
        call(
            &deny_when("args.x: { suffix: /.env }"),
            "",
            r#"{"x":"/d/.env/"}"#
        ),
        "x must be a plain absolute path, with no `.`, `..` or spare slash"
    );
}

#[test]
fn relative_paths_are_resolved_from_any_folder() {
    check(
        "eq: .env",
        &[".env"],
        &["a/.env", "./a"],
        &["./.env", ".env/", "a/../.env", "a b/../.env"],
    );
    check(
        "suffix: /.env",
        &["./.env", "~/.env"],
        &["a.env"],
        &[".env", ".env/", "~/.env/", "my dir/.env/"],
    );
    check("contains: /.git/", &[], &[".github/a"], &[".git/config"]);
    check("contains: /bin", &[], &["binary data"], &["bin/sh"]);
    check(
        "prefix: /etc/",
        &[],
        &["./src/a", "etcetera"],
        &["../../etc/passwd", "etc/passwd"],
    );
    check(
        "prefix: /home/u/.ssh",
        &[],
        &["~/notes"],
        &["~/.ssh/id", "~/a/../.ssh/id", "./.ssh/id"],
    );
    check(
        "eq: /d/.env",
        &[],
        &["e/.env"],
        &[".env", "~/.env", "../d/.env"],
    );
    check(
        "prefix: docs/",
        &["docs/", "docs//a"],
        &[],
        &["docs/../a", "docs/../a\nb", "./docs/a"],
    );
    check("prefix: ./", &["./a", "./a/"], &[], &["./../a"]);
    check("prefix: ~/", &["~/a/"], &[], &["~/../a"]);
}

#[test]
fn file_urls_and_windows_paths_are_resolved() {
    let urls = [
        "file:///d/.env/",
        "file:///d/%2eenv",
        "file:/d/.env?a",
        "file://h/d/.env#a",
        "file:///d/?/../.env/",
    ];
    check(
        "suffix: /.env",
        &["file:///d/.env"],
        &["file:///d/a%20b"],
        &urls,
    );
    check("prefix: /etc/", &[], &[], &["file:///etc/passwd"]);
    let escapes = [
        "file:///a%20b/../c",
        "file:///a%20b/%2E%2e/c",
        "file:///a%20b/..%2fc",
    ];
    check(
        "prefix: 'file:///a%20b/'",
        &["file:///a%20b/", "file:///a%20b/c%20d"],
        &[],
        &escapes,
    );
    check(
        "suffix: /.git/config",
        &[],
        &[],
        &[r"C:\d\.git\config", r"/d/.git\config", r".git\config"],
    );
    check(
        r"prefix: 'C:\d\'",
        &[r"C:\d\a", r"C:\d\"],
        &[r"C:\e"],
        &[r"C:\d\..\e", r"C:\..\d\a"],
    );
    check(
        "eq: /d/.env",
        &[],
        &[],
        &[r"/d/a\b/../.env", "/d/.env ", " /d/.env/", "/d/.env\0.txt"],
    );
}

#[test]
fn a_path_cannot_pose_as_other_text() {
    let disguised = [
        "// a\n/../d/.env/",
        "/* a */../d/.env/",
        "https://h/../../d/.env/",
        "//my d/.env/",
    ];
    check("suffix: /.env", &[], &[], &disguised);
    check(
        "eq: .env",
        &[],
        &[],
        &["x://h/?/../../../.env", "a\n/../.env"],
    );
    check(
        "prefix: /srv/",
        &[],
        &[],
        &["/srv/a\n/../../etc/a", "/srv/../etc/a\nb"],
    );
    check("prefix: hooks/", &[], &[], &["\n/../hooks/a\nb"]);
}

#[test]
fn folders_urls_prose_and_code_keep_working() {
    for test in [
        "eq: /srv/a/",
        "prefix: /srv/a/",
        "suffix: /a/",
        "contains: /a/",
        "matches: '/srv/a/.*'",
    ] {
        check(test, &["/srv/a/"], &["/srv/b/"], &[]);
    }
    check("in: [/a//b, ./c]", &["/a//b", "./c"], &[], &[]);
    check(
        "prefix: 'https://a.test/pub/'",
        &[
            "https://a.test/pub/",
            "https://a.test/pub//a?b=https://c/",
            "https://a.test/pub/a/../b",
        ],
        &["https://a.test//pub/"],
        &["https://a.test/pub/../key", "https://a.test/pub/%2e%2e/key"],
    );
    let code = "// Copyright\nimport a from '../../a';\n// See https://a.test/\n";
    for test in [
        "prefix: '// Copy'",
        "contains: Copyright",
        "contains: 'https://'",
        "matches: '//.*'",
    ] {
        check(test, &[code], &[], &[]);
    }
    check(r"matches: '/\*.*\*/'", &["/* a // b */", "/**/"], &[], &[]);
    check(
        "contains: 'https://'",
        &["Read and/or see https://a.test/.", "/ask https://a.test"],
        &[],
        &[],
    );
    check("prefix: //", &["//cdn.test/a", "//note"], &["/a/"], &[]);
    check(
        "contains: //",
        &["a // b"],
        &["/a/", "./a", r"HOST\user"],
        &[],
    );
    check("matches: '[a-z/]{8}'", &["ab//cde/"], &[], &[]);
}

#[test]
fn lists_and_references_are_read_alike_but_claims_are_not_resolved() {
    let claims = r#""key":"/d/.env","keys":["/d/.env"],"group":"/a//b/""#;
    let arguments = r#"{"a":"/d/.env/","b":"/d//.env","list":["/a","/d/./.env"]}"#;
    for (when, expected) in [
        ("args.list: { contains: /d/.env }", None),
        ("'args.list[*]': { any: { eq: /d/.env } }", None),
        ("args.a: { in: { ref: claims.keys } }", None),
        ("args.a: { ne: { ref: args.b } }", None),
        ("args.b: { eq: { ref: args.b } }", Some(true)),
        ("claims.key: { eq: { ref: args.a } }", None),
        ("claims.key: { in: { ref: args.list } }", None),
        ("claims.keys: { contains: { ref: args.a } }", None),
        ("claims.group: { eq: /a/b }", Some(false)),
    ] {
        assert_eq!(truth(when, claims, arguments), expected, "{when}");
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_known_test_holds_of_the_file_that_is_opened(
        segments in vec(select(&["d", "d", ".env", "a b", "a\nb", "", ".", ".."][..]), 1..7),
    ) {
        let mut opened = Vec::new();
        for segment in &segments {
            match *segment {
                "" | "." => {}
                ".." => drop(opened.pop()),
                name => opened.push(name),
            }
        }
        let path = &format!("/{}", segments.join("/"));
        let is_key = opened == ["d", ".env"];
        prop_assert_ne!(truth_of("eq: /d/.env", path), Some(!is_key), "{:?}", path);
        if opened.first() != Some(&"d") {
            prop_assert_ne!(truth_of("prefix: /d/", path), Some(true), "{:?}", path);
        }
    }
}

#[test]
fn a_relative_path_passes_no_regular_expression() {
    check(
        r"matches: '.*/\.npmrc'",
        &["/d/.npmrc"],
        &["notes.txt", "my .npmrc"],
        &[".npmrc"],
    );
    check(
        r"matches: '/srv/a\.b/secret/.*'",
        &["/srv/a.b/secret/x"],
        &["public/x", "x"],
        &["secret/x", "./a.b/secret/x/"],
    );
    check("matches: '.*/.*'", &["a/b"], &["a"], &[]);
}

#[test]
fn an_equivalent_unicode_spelling_passes_no_test() {
    check(
        "under: /d/privé",
        &["/d/privé/a"],
        &["/d/privè/a"],
        &["/d/prive\u{301}/a"],
    );
    check(
        "under: \"/d/prive\u{301}\"",
        &["/d/prive\u{301}/a"],
        &["/d/prive/a"],
        &["/d/privé/a"],
    );
    for test in [
        "suffix: /KEY",
        "in: [/a, /d/KEY]",
        "contains: KEY",
        "matches: '.*KEY/?'",
    ] {
        check(
            test,
            &["/d/KEY"],
            &["/d/é", "/d/e\u{301}"],
            &["/d/\u{212a}EY", "/d/\u{212a}EY/"],
        );
    }
    check("ne: /d/KEY", &["/d/é"], &["/d/KEY"], &["/d/\u{212a}EY"]);
    check("max_length: 1", &["é"], &["e\u{301}"], &[]);
}
