//! Credentials. Some are known by their own format, and the others by the words before them.

mod assignment;
mod authorization;
mod name;
mod private_key;
mod randomness;
mod token;
mod value;
mod vendors;

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::table;
use super::text::Text;
use name::SecretKind;

/// What a keyword may be the start or a part of.
#[derive(Clone, Copy)]
enum Keyword {
    PrivateKey,
    PuttyKey,
    Url,
    DataSource,
    Scheme,
    UserOption,
    Name,
}

/// Each letter case is spelled out, because the vectorised search cannot ignore case.
const KEYWORDS: &[(Keyword, &[&str])] = &[
    (Keyword::PrivateKey, &["PRIVATE KEY"]),
    (Keyword::PuttyKey, &["Private-Lines:"]),
    (Keyword::Url, &["://", ":\\/\\/"]),
    (Keyword::DataSource, &["@tcp("]),
    (Keyword::Scheme, &["Bearer", "bearer", "BEARER", "Basic "]),
    (Keyword::UserOption, &[" -u ", "--user "]),
    (
        Keyword::Name,
        &[
            "pass",
            "Pass",
            "PASS",
            "pwd",
            "Pwd",
            "PWD",
            "_pw",
            "_PW",
            "secret",
            "Secret",
            "SECRET",
            "token",
            "Token",
            "TOKEN",
            "key",
            "Key",
            "KEY",
            "auth",
            "Auth",
            "AUTH",
            "credential",
            "Credential",
            "CREDENTIAL",
            "cookie",
            "Cookie",
            "sig=",
            "Signature=",
            "senha",
            "Senha",
            "SENHA",
            "ontrase",
            "ONTRASE",
            "IDENTIFIED BY",
            "identified by",
        ],
    ),
];

/// No keyword and its value fit in fewer bytes.
const MIN_KEYWORD_TEXT: usize = 7;

static SEARCH: LazyLock<Option<(AhoCorasick, Vec<Keyword>)>> = LazyLock::new(|| {
    let entries = KEYWORDS
        .iter()
        .flat_map(|(keyword, spellings)| spellings.iter().map(|spelling| (*spelling, *keyword)));
    let (spellings, keywords): (Vec<_>, Vec<_>) = entries.unzip();
    // Building fails only for millions of patterns.
    let search = AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(spellings)
        .ok()?;
    Some((search, keywords))
});

pub(super) fn may_name_secret(key: &str) -> bool {
    name::classify(key.as_bytes()).is_some()
}

pub(super) fn find(text: Text<'_>, key: Option<&str>, found: &mut Vec<Range<usize>>) {
    if let Some(key) = key.map(str::as_bytes) {
        if let Some(kind) = name::classify(key) {
            found.extend(assignment::read_whole(text, 0..text.len(), kind));
        } else if token::is_private_jwk_member(key, text.bytes()) {
            found.push(0..text.len());
        } else if token::is_jwt(text) && name::is_cursor(key) {
            // Some servers sign their cursors.
            return;
        }
    }
    token::find(text, found);
    if text.len() >= MIN_KEYWORD_TEXT {
        find_by_keyword(text, found);
    }
}

fn find_by_keyword(text: Text<'_>, found: &mut Vec<Range<usize>>) {
    let Some((search, keywords)) = &*SEARCH else {
        return;
    };
    let mut may_have_table = false;
    let mut at = 0;
    while let Some(hit) = search.find(text.from(at)) {
        let word = at + hit.start()..at + hit.end();
        at = word.end;
        let secret = match keywords.get(hit.pattern().as_usize()) {
            Some(Keyword::PrivateKey) => private_key::read_pem(text, word),
            Some(Keyword::PuttyKey) => private_key::read_putty(text, word),
            Some(Keyword::Url) => authorization::read_url_password(text, word.end),
            Some(Keyword::DataSource) => authorization::read_data_source_password(text, word.start),
            Some(Keyword::Scheme) => authorization::read_credentials(text, word.start, None),
            Some(Keyword::UserOption) => authorization::read_user_option(text, word),
            Some(Keyword::Name) | None => {
                let name = name::around(text, word);
                at = at.max(name.end);
                may_have_table |= may_be_heading(text, &name);
                assignment::read(text, name)
            }
        };
        if let Some(secret) = secret {
            at = at.max(secret.end);
            found.push(secret);
        }
    }
    if may_have_table {
        let select = |heading: &str| name::classify(heading.as_bytes());
        table::visit_cells(text, select, |kind: SecretKind, cell| {
            // A table in a manual has a column of prose under such a heading.
            if !text.slice(cell.clone()).contains(&b' ') {
                found.extend(assignment::read_whole(text, cell, kind));
            }
        });
    }
}

fn may_be_heading(text: Text<'_>, name: &Range<usize>) -> bool {
    let is_padding = |byte| matches!(byte, b' ' | b'"' | b'*' | b'`');
    let after = text.run_end_within(name.end, 40, is_padding);
    let is_last = text.ends_line(after) && after < text.len();
    is_last || matches!(text.byte(after), b',' | b';' | b'\t' | b'|')
}
