//! The operator `glob`, and ports in `host_in`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use regex::Regex;

use crate::support::{check, findings, load_error, rules_text, seeded, truth, truth_of};

const SECRETS: &str = "glob: ['**/.env*', '**/*.pem', '**/.git/**']";

fn policy_with(test: &str) -> String {
    rules_text(&[format!(
        "name: a, effect: allow, tools: t, when: {{ args.x: {{ {test} }} }}"
    )])
}

#[test]
fn no_spelling_of_a_secret_file_is_false() {
    let resolved = [
        "/d/.env",
        "/d/.env.local",
        ".env",
        "./.env",
        "../.env",
        "~/.env",
        "/d//.env/",
        "/d/.env/x/..",
        "/../d/./key.pem",
        "/d/.pem",
        "/d/.git",
        "/d/.git/refs/heads/main",
        ".git/config",
    ];
    let others = [
        "/d/env",
        "/d/a.env",
        "/d/key.pem.txt",
        "/d/.github/a.yml",
        "/d/.git/../README.md",
        "README.md",
        "../src/Main.rs",
        "~/notes",
        ".",
        "/d/app/[id]/résumé 100%.txt",
        "/d/12:30.log",
    ];
    let ambiguous = [
        "/d/.ENV",
        "/d/KEY.PEM",
        "/d/.g\u{200c}it/config",
        "/d/key.pem.",
        "/d/.git /config",
        "/d/key.pem::$DATA",
        "/d/.%65nv",
        "/d/%2eenv",
        r"C:\d\.env",
        r"d\.env",
        "C:.env",
        "file:///d/.env",
        "HEAD:.env",
        "/d/key.pem ",
        " .env",
        "\"/d/key.pem\"",
        "/d/key.pem\0.txt",
        "/d/key.pem\n/d/a",
        "/d/.e*",
        "/d/key.pe?",
        "~root/a",
    ];
    check(SECRETS, &resolved, &others, &ambiguous);
    let in_any_case = format!("{SECRETS}, ignore_case: true");
    check(&in_any_case, &["/d/.ENV", "/d/.Git/x"], &["/d/ENV"], &[]);
    for other_type in ["5", r#"["/d/.env"]"#, "null"] {
        let when = format!("args.x: {{ {SECRETS} }}");
        assert_eq!(truth(&when, "", &format!(r#"{{"x":{other_type}}}"#)), None);
    }
}

#[test]
fn an_allowed_folder_is_not_widened() {
    check(
        "glob: /srv/docs/**/*.md",
        &[
            "/srv/docs/a.md",
            "/srv/docs/a/b/.c.md",
            "//srv/./docs/x/../a.md",
        ],
        &[
            "/srv/docs/../a.md",
            "/srv/docs2/a.md",
            "/x/srv/docs/a.md",
            "/srv/docs/a.md/b",
            "a.txt",
        ],
        &[
            "srv/docs/a.md",
            "a.md",
            "~/a.md",
            "/srv/Docs/a.md",
            "/srv/docs/%2e%2e/a.md",
            r"/srv/docs/..\a.md",
        ],
    );
    check(
        "glob: '/a/*/?.txt'",
        &["/a/b/é.txt"],
        &["/a/b/c/d.txt", "/a/b.txt", "/a/b/cd.txt"],
        &[],
    );
}

#[test]
fn a_relative_pattern_is_true_only_of_a_path_from_the_same_folder() {
    check(
        "glob: 'docs/**'",
        &["docs", "./docs/a", "src/../docs/a"],
        &["src/docs/a", "docs/../a", "/srv/a"],
        &[
            "/srv/docs/a",
            "../app/docs/a",
            "~/docs/a",
            "docs/../../docs/a",
        ],
    );
    check(
        "glob: '**/.git/config'",
        &[".git/config"],
        &["a/config"],
        &["config", "../config"],
    );
}

#[test]
fn equivalent_unicode_spellings_are_unknown() {
    check(
        "glob: '**/résumé*'",
        &["/d/résumé.pdf"],
        &["/d/resume"],
        &["/d/re\u{301}sume\u{301}.pdf", "/d/RÉSUMÉ"],
    );
    check(
        "glob: '/d/cafe*'",
        &["/d/cafes"],
        &["/d/café"],
        &["/d/cafe\u{301}"],
    );
}

#[test]
fn a_pattern_from_another_syntax_is_refused_or_questioned() {
    for (pattern, fault) in [
        ("**/*.{pem,key}", "only the wildcards"),
        ("**/[ab]", "only the wildcards"),
        ("!**/a", "only the wildcards"),
        ("**.pem", "stands alone"),
        ("**/.git/", "does not end in"),
        ("./a", "no resolved path"),
        ("", "no resolved path"),
        ("~/.ssh/**", "home"),
    ] {
        let error = load_error(&policy_with(&format!("glob: '{pattern}'")));
        assert!(error.contains(fault), "{pattern}: {error}");
    }
    assert_eq!(
        findings(&policy_with("glob: ['*.pem', '**/*.key', 'docs/*']")),
        ["`*.pem` matches only in the server's working folder"]
    );
}

#[test]
fn a_host_may_have_a_port() {
    check(
        "host_in: ['a.test:443', '*.b.test:8080', '[::1]:80', '::2', c.test]",
        &[
            "https://a.test/",
            "https://A.test.:443",
            "http://a.test:0443",
            "http://x.b.test:8080",
            "http://[::1]/",
            "http://[::2]:5/",
            "http://c.test:22",
        ],
        &[
            "http://a.test/",
            "https://a.test:8443/",
            "http://x.b.test/:8080",
            "https://[::1]/",
            "http://d.test:0",
        ],
        &[
            "https://a.test:0/",
            "https://a.test:65979/",
            "https://a.test:443@d.test/",
        ],
    );
    for entry in [
        "a.test:",
        "a.test:0",
        "a.test:+1",
        "a.test:65536",
        "a.test:*",
        ":443",
    ] {
        let error = load_error(&policy_with(&format!("host_in: '{entry}'")));
        assert!(error.contains("expected a host"), "{entry}: {error}");
    }
}

/// The absolute path that a server opens from `folder`, which is also its home.
fn opened(folder: &[&str], path: &str) -> String {
    let mut names = if path.starts_with('/') {
        Vec::new()
    } else {
        folder.to_vec()
    };
    for name in path.strip_prefix("~/").unwrap_or(path).split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.iter().map(|name| format!("/{name}")).collect()
}

/// A second implementation of a pattern's meaning, for absolute paths.
fn as_regex(segments: &[&str]) -> Regex {
    let mut expression = String::new();
    for segment in segments {
        if *segment == "**" {
            expression.push_str("(/[^/]+)*");
        } else {
            expression.push('/');
            expression.push_str(&segment.replace('*', "[^/]*").replace('?', "[^/]"));
        }
    }
    Regex::new(&format!("^{expression}$")).unwrap()
}

fn pattern() -> impl Strategy<Value = Vec<&'static str>> {
    vec(
        select(&["a", "b", "*", "**", "a*", "*b", "?", "a*b*a"][..]),
        1..5,
    )
}

fn path(starts: &'static [&'static str]) -> impl Strategy<Value = String> {
    let names = select(&["a", "a", "b", "ab", "abba", "A", "..", ".", ""][..]);
    (select(starts), vec(names, 0..6))
        .prop_map(|(start, names)| format!("{start}{}", names.join("/")))
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn an_absolute_path_is_unknown_only_for_its_letter_case(pattern in pattern(), path in path(&["/"])) {
        let regex = as_regex(&pattern);
        let file = opened(&[], &path);
        let expected = match (regex.is_match(&file), regex.is_match(&file.to_lowercase())) {
            (false, true) => None,
            (matches, _) => Some(matches),
        };
        prop_assert_eq!(truth_of(&format!("glob: '/{}'", pattern.join("/")), &path), expected);
    }

    #[test]
    fn a_known_result_holds_from_every_folder(
        pattern in pattern(),
        path in path(&["./", "../", "~/", "a/"]),
        folder in vec(select(&["a", "b", "ab"][..]), 0..4),
    ) {
        let matches = as_regex(&pattern).is_match(&opened(&folder, &path));
        let result = truth_of(&format!("glob: '/{}'", pattern.join("/")), &path);
        prop_assert_ne!(result, Some(!matches));
        if truth_of(&format!("glob: '**/{}'", pattern.join("/")), &path) == Some(true) {
            let anywhere = as_regex(&[&["**"], &pattern[..]].concat());
            prop_assert!(anywhere.is_match(&opened(&folder, &path)));
        }
    }
}
