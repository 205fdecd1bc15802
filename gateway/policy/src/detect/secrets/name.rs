//! What the name of a variable, member, header or option says about its value.

use std::ops::Range;

use crate::detect::text::{Text, ends_with, is_one_of, strip_suffix, words};

const MAX_LENGTH: usize = 96;

/// The kind of secret that a name announces, which decides how much is asked of its value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SecretKind {
    /// A value that a person chose, which may be any word.
    Password,
    /// A key or token, which has more than plain words in it.
    Key,
    /// A value that is a secret if it mixes letters and digits, or looks random.
    Token,
    /// A value that is a secret only if it is long and looks random.
    MaybeKey,
    /// An `Authorization` header, whose value starts with a scheme.
    Authorization,
    Cookie,
}

const PASSWORDS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "passwort",
    "senha",
    "contrasena",
    "pwd",
    "requirepass",
    "secret",
];
/// Words before `pass` or `pw` that make it a password.
const ACCOUNTS: &[&str] = &[
    "db", "database", "user", "admin", "root", "smtp", "mail", "ftp", "mysql", "pg", "redis",
    "key", "auth", "proxy",
];
/// Words before `password` or `secret` that make it a setting, a caption or a Kubernetes object.
const SETTING_QUALIFIERS: &[&str] = &[
    "has", "is", "use", "show", "hide", "require", "forgot", "reset", "change", "enable", "allow",
    "invalid", "existing", "tls", "pull", "keys", "modified", "no",
];
/// Words before `key` or `token` that make it a credential.
const SECRET_QUALIFIERS: &[&str] = &[
    "api",
    "secret",
    "private",
    "priv",
    "access",
    "auth",
    "oauth",
    "refresh",
    "bearer",
    "session",
    "signing",
    "encryption",
    "master",
    "account",
    "license",
    "subscription",
    "app",
    "application",
    "shared",
    "admin",
    "bot",
    "hmac",
    "jwt",
    "security",
    "service",
    "db",
    "database",
    "deploy",
    "personal",
    "consumer",
    "iam",
    "client",
];
/// Words before `key` or `token` that make it something else: a cursor, a public key or an index.
const PLAIN_QUALIFIERS: &[&str] = &[
    "page",
    "paging",
    "pagination",
    "next",
    "prev",
    "previous",
    "continuation",
    "continue",
    "cursor",
    "sync",
    "delta",
    "skip",
    "resume",
    "resumption",
    "scroll",
    "start",
    "starting",
    "after",
    "before",
    "forward",
    "backward",
    "marker",
    "progress",
    "idempotency",
    "request",
    "change",
    "cancel",
    "cancellation",
    "lock",
    "sequence",
    "public",
    "pub",
    "publishable",
    "site",
    "host",
    "gpg",
    "cache",
    "partition",
    "sort",
    "row",
    "foreign",
    "object",
    "routing",
    "dedup",
    "issue",
    "project",
    "file",
    "item",
    "websocket",
    "socket",
    "evaluated",
    "creation",
    "update",
    "result",
    "output",
    "input",
    "device",
];
/// Words after `password`, `key` or `token` that leave its meaning alone.
const NEUTRAL_SUFFIXES: &[&str] = &[
    "value",
    "string",
    "str",
    "text",
    "plain",
    "plaintext",
    "raw",
    "data",
    "base",
    "b",
    "hex",
    "new",
    "old",
    "prod",
    "production",
    "staging",
    "dev",
    "live",
    "confirm",
    "confirmation",
];
/// Words after `password`, `key` or `token` that name a fact about the secret.
const PROPERTY_SUFFIXES: &[&str] = &[
    "id",
    "ids",
    "name",
    "names",
    "url",
    "uri",
    "endpoint",
    "path",
    "file",
    "dir",
    "type",
    "arn",
    "ref",
    "version",
    "fingerprint",
    "thumbprint",
    "sha",
    "digest",
    "checksum",
    "etag",
    "address",
    "prefix",
    "pattern",
    "regex",
    "chars",
    "alphabet",
    "algorithm",
    "oid",
    "uuid",
    "guid",
    "at",
    "by",
    "date",
    "time",
    "count",
    "length",
    "policy",
    "param",
];

/// The whole name that the keyword at `keyword` is a part of.
pub(super) fn around(text: Text<'_>, keyword: Range<usize>) -> Range<usize> {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let start = text
        .skip_escape(text.run_start(keyword.start, MAX_LENGTH, is_part))
        .min(keyword.start);
    if text.back(keyword.end, 1) == b'=' {
        return start..keyword.end - 1;
    }
    // `contraseña` is the one name that is not ASCII.
    let end = keyword.end
        + if matches!(text.char_at(keyword.end), 'ñ' | 'Ñ') {
            'ñ'.len_utf8()
        } else {
            0
        };
    start..text.run_end(end, is_part)
}

/// What `name` holds, when it stands in running text and the word before it may qualify it.
pub(super) fn classify_in(text: Text<'_>, name: &Range<usize>) -> Option<SecretKind> {
    let bytes = text.slice(name.clone());
    let is_in_query =
        matches!(text.back(name.start, 1), b'?' | b'&' | b';') && text.byte(name.end) == b'=';
    if is_in_query && (is_one_of(bytes, &["sig", "key"]) || ends_with(bytes, "signature")) {
        return Some(SecretKind::MaybeKey);
    }
    if bytes.eq_ignore_ascii_case(b"identified by") {
        return Some(SecretKind::Password);
    }
    if is_one_of(bytes, &["key", "token"]) && matches!(text.back(name.start, 1), b' ' | b'.') {
        let start = text.run_start(name.start - 1, 16, |byte| byte.is_ascii_alphabetic());
        let qualifier = text.slice(start..name.start - 1);
        if is_one_of(qualifier, SECRET_QUALIFIERS) || is_one_of(qualifier, PLAIN_QUALIFIERS) {
            return classify(text.slice(start..name.end));
        }
    }
    classify(bytes)
}

pub(super) fn classify(name: &[u8]) -> Option<SecretKind> {
    if name.len() > MAX_LENGTH {
        return None;
    }
    // An object's key in S3 is its path.
    if is_one_of(name, &["s3key", "s3_key"]) {
        return None;
    }
    if ends_with(name, "contraseña") || name.ends_with("CONTRASEÑA".as_bytes()) {
        return Some(SecretKind::Password);
    }
    let mut kind = None;
    let mut previous: &[u8] = b"";
    for word in words(name) {
        kind = classify_word(previous, word).or_else(|| after_suffix(kind?, word));
        previous = word;
    }
    match kind? {
        SecretKind::Token | SecretKind::MaybeKey
            if is_cursor(name) || words(name).any(|word| is_one_of(word, &["public"])) =>
        {
            None
        }
        kind => Some(kind),
    }
}

pub(super) fn is_cursor(name: &[u8]) -> bool {
    name.len() <= MAX_LENGTH
        && words(name).any(|word| {
            is_one_of(
                word,
                &["page", "paging", "pagination", "cursor", "continuation"],
            )
        })
}

/// What a name holds once `suffix` is added to it.
fn after_suffix(kind: SecretKind, suffix: &[u8]) -> Option<SecretKind> {
    match kind {
        _ if is_one_of(suffix, NEUTRAL_SUFFIXES) => Some(kind),
        _ if is_one_of(suffix, PROPERTY_SUFFIXES) => None,
        SecretKind::Password => Some(SecretKind::Token),
        SecretKind::Key | SecretKind::Token | SecretKind::MaybeKey => Some(SecretKind::MaybeKey),
        SecretKind::Authorization | SecretKind::Cookie => {
            is_one_of(suffix, &["header"]).then_some(kind)
        }
    }
}

fn classify_word(previous: &[u8], word: &[u8]) -> Option<SecretKind> {
    let password = || {
        Some(if is_one_of(previous, SETTING_QUALIFIERS) {
            SecretKind::Token
        } else {
            SecretKind::Password
        })
    };
    // Most words are dismissed by their last letter, which keeps members' names cheap.
    match word.last()?.to_ascii_lowercase() {
        b'a' | b'd' | b'e' | b's' | b't'
            if PASSWORDS.iter().any(|ending| ends_with(word, ending)) =>
        {
            password()
        }
        b'e' if is_one_of(word, &["cookie"]) => Some(SecretKind::Cookie),
        b's' | b'w' if is_one_of(word, &["pass", "pw", "passwords"]) => {
            Some(if is_one_of(previous, ACCOUNTS) {
                SecretKind::Password
            } else {
                SecretKind::Token
            })
        }
        b's' | b'l' | b'h'
            if is_one_of(word, &["credential", "credentials", "secrets", "auth"]) =>
        {
            Some(SecretKind::MaybeKey)
        }
        b's' if is_one_of(word, &["keys", "tokens"]) && is_one_of(previous, SECRET_QUALIFIERS) => {
            Some(SecretKind::MaybeKey)
        }
        b'n' if is_one_of(word, &["authorization"]) => Some(SecretKind::Authorization),
        // AWS calls an idempotency key `ClientToken`.
        b'n' if is_one_of(previous, &["client"]) => None,
        b'n' => classify_qualified(
            previous,
            strip_suffix(word, "token")?,
            Some(SecretKind::Token),
        ),
        b'y' => {
            let joined = strip_suffix(word, "key")?;
            // `key` alone is any map's key, and `monkey` is no key at all.
            let is_qualified = joined.is_empty() && !previous.is_empty();
            classify_qualified(
                previous,
                joined,
                is_qualified.then_some(SecretKind::MaybeKey),
            )
        }
        _ => None,
    }
}

/// Judges `key` or `token` by the letters that are joined to it, or else by the word before it.
fn classify_qualified(
    previous: &[u8],
    joined: &[u8],
    otherwise: Option<SecretKind>,
) -> Option<SecretKind> {
    let qualifier = if joined.is_empty() { previous } else { joined };
    if is_one_of(qualifier, SECRET_QUALIFIERS)
        || ends_with(joined, "api")
        || ends_with(joined, "access")
    {
        Some(SecretKind::Key)
    } else if is_one_of(qualifier, PLAIN_QUALIFIERS) || ends_with(joined, "page") {
        None
    } else {
        otherwise
    }
}
