//! Secrets that are known by their own format. Each is a long run of characters with no space in it.

use std::ops::Range;
use std::sync::LazyLock;

use super::randomness::{JUDGED_LENGTH, has_balanced_case, looks_random};
use super::value;
use super::vendors::{AWS_KEY_IDS, Alphabet, FORMATS, Format};
use crate::detect::bytes::{BLOCK, ByteSet, contains, mask_of};
use crate::detect::text::Text;

/// The length of the shortest format.
const MIN_LENGTH: usize = 20;
const AWS_SECRET_LENGTH: usize = 40;
/// How far from its key id an AWS secret key is looked for, in bytes.
const AWS_SECRET_DISTANCE: usize = 200;
/// URLs whose path is their credential.
const WEBHOOKS: &[&str] = &[
    "hooks.slack.com/services/",
    "hooks.slack.com/workflows/",
    "hooks.slack.com/triggers/",
    "discord.com/api/webhooks/",
    "discordapp.com/api/webhooks/",
    "api.softlayer.com/soap/v3/",
    "api.softlayer.com/soap/v3.1/",
];

/// The prefixes and their formats, by a prefix's first byte.
static PREFIXES: LazyLock<Vec<Vec<(&str, &Format)>>> = LazyLock::new(|| {
    let entries = FORMATS
        .iter()
        .flat_map(|format| format.prefixes.iter().map(move |prefix| (*prefix, format)));
    let starting_with = |byte: u8| {
        entries
            .clone()
            .filter(|(prefix, _)| prefix.as_bytes().starts_with(&[byte]))
            .collect()
    };
    (0..=b'z').map(starting_with).collect()
});

fn is_token_byte(byte: u8) -> bool {
    static TOKEN_BYTES: ByteSet = ByteSet::alphanumeric_and(b"+-./:=_~");
    TOKEN_BYTES.has(byte)
}

pub(super) fn find(text: Text<'_>, found: &mut Vec<Range<usize>>) {
    let mut start = 0;
    loop {
        start = skip_short_words(text, start);
        if start + MIN_LENGTH > text.len() {
            return;
        }
        // Reading each window from its end skips most of its bytes.
        let run = text.run_start(start + MIN_LENGTH, MIN_LENGTH, is_token_byte);
        if run > start {
            start = run;
            continue;
        }
        let end = text.run_end(start + MIN_LENGTH, is_token_byte);
        if is_private_jwk_member(quoted_name_before(text, start), text.slice(start..end)) {
            found.push(start..end);
        } else {
            find_in_run(text, start..end, found);
        }
        start = end + 1;
    }
}

/// Returns an offset, from `start` on, before which no run of [`MIN_LENGTH`] token bytes starts.
///
/// Prose has few such runs, and this passes over it a block at a time.
fn skip_short_words(text: Text<'_>, mut start: usize) -> usize {
    // Each step keeps a bit only if the run that starts there goes on for this many more bytes.
    const STEPS: [usize; 5] = [1, 2, 4, 8, MIN_LENGTH - 16];
    while let Some(block) = text.from(start).first_chunk() {
        // This range has all the token bytes, and no space.
        let mut run_starts = mask_of(block, b'+'..=b'~');
        for step in STEPS {
            run_starts &= run_starts >> step;
        }
        if run_starts != 0 {
            return start + run_starts.trailing_zeros() as usize;
        }
        // A run may start in the block's last bytes, and go on past its end.
        start += BLOCK - MIN_LENGTH + 1;
    }
    start
}

/// The short name in `"name": "` that ends at `value`, or nothing.
fn quoted_name_before(text: Text<'_>, value: usize) -> &[u8] {
    let end = text.run_start(value, 6, |byte| b"\"'\\: ".contains(&byte));
    let start = text.run_start(end, 2, |byte| byte.is_ascii_lowercase());
    let is_member =
        matches!(text.back(start, 1), b'"' | b'\'') && text.slice(end..value).contains(&b':');
    if is_member {
        text.slice(start..end)
    } else {
        b""
    }
}

/// Whether this is a private part of a JSON Web Key (RFC 7518, section 6).
pub(super) fn is_private_jwk_member(name: &[u8], value: &[u8]) -> bool {
    matches!(name, b"d" | b"p" | b"q" | b"dp" | b"dq" | b"qi" | b"k")
        && value.len() >= 43
        && value.iter().all(|&byte| Alphabet::Url.contains(byte))
        && value.iter().any(u8::is_ascii_uppercase)
        && looks_random(value)
}

/// Whether all of `text` is one JSON Web Token.
pub(super) fn is_jwt(text: Text<'_>) -> bool {
    jwt_end(text, 0) == Some(text.len())
}

fn find_in_run(text: Text<'_>, run: Range<usize>, found: &mut Vec<Range<usize>>) {
    let mut at = text.skip_escape(run.start);
    if at > run.start && text.back(run.start, 1) != b'\\' {
        // What looked like an escape may be the start of a token.
        found.extend(read(text, run.start));
    }
    while at + MIN_LENGTH <= run.end {
        if let Some(token) = read(text, at) {
            if AWS_KEY_IDS.iter().any(|prefix| text.has(at, prefix)) {
                find_aws_secret(text, &token, found);
            }
            at = token.end;
            found.push(token);
        } else {
            at = text.run_end(at, |byte| byte.is_ascii_alphanumeric()) + 1;
        }
    }
}

/// Reads the token that starts with the word at `start`.
fn read(text: Text<'_>, start: usize) -> Option<Range<usize>> {
    let first = text.byte(start);
    let prefixes = PREFIXES.get(usize::from(first))?;
    let second = text.byte(start + 1);
    for (prefix, format) in prefixes {
        if prefix.as_bytes().get(1) == Some(&second)
            && text.has(start, prefix)
            && (prefix.len() > 4 || !is_inside_base64(text, start))
            && let Some(end) = body_end(text, start + prefix.len(), format)
        {
            return Some(start..end);
        }
    }
    let word_end = text.run_end_within(start, 100, |byte| byte.is_ascii_alphanumeric());
    let end = match (first, second) {
        (b'e', b'y' | b'w') => jwt_end(text, start),
        (b'h', b'o') | (b'd', b'i') | (b'a', b'p') => {
            return read_webhook(text, start)
                .or_else(|| Some(start..unprefixed_end(text, start, word_end)?));
        }
        (b'b', b'o') if text.has(start, "bot") => {
            return Some(start + 3..telegram_end(text, start + 3)?);
        }
        (b'L', b'S') => encoded_private_key_end(text, start),
        (b'A', b'P') => artifactory_end(text, start, word_end),
        (b'M' | b'N' | b'O', _) => discord_end(text, start),
        (b'0'..=b'9', _) => telegram_end(text, start),
        _ => None,
    };
    Some(start..end.or_else(|| unprefixed_end(text, start, word_end))?)
}

/// Whether the word at `start` is in the midst of encoded data, where short prefixes occur by chance.
fn is_inside_base64(text: Text<'_>, start: usize) -> bool {
    const SAMPLE: usize = 48;
    let is_part = |byte| byte != b'=' && Alphabet::Base64.contains(byte);
    let sample =
        text.slice(text.run_start(start, SAMPLE, |byte| is_part(byte) || byte == b'\n')..start);
    is_part(text.back(start, 1)) && sample.len() == SAMPLE && has_balanced_case(sample)
}

fn body_end(text: Text<'_>, start: usize, format: &Format) -> Option<usize> {
    let is_part = |byte| format.alphabet.contains(byte);
    let judged = text.slice(start..text.run_end_within(start, JUDGED_LENGTH, is_part));
    let is_exact = format.min == format.max;
    if judged.len() < format.min
        || is_exact && (judged.len() > format.max || !text.ends_word(start + judged.len()))
    {
        return None;
    }
    // Identifiers and the examples in manuals have the same prefixes.
    let is_generated = match format.alphabet {
        Alphabet::Hex | Alphabet::Upper => true,
        _ => !is_words(judged),
    };
    if !is_generated || value::is_masked(judged) {
        return None;
    }
    let end = text.run_end(start, is_part);
    Some(text.run_start(end, end - start, |byte| byte == b'.'))
}

/// Whether `body` is short words and numbers with punctuation between them.
fn is_words(body: &[u8]) -> bool {
    let mut parts = body.split(|byte| !byte.is_ascii_alphanumeric());
    parts.clone().count() * 4 <= body.len()
        && parts.all(|part| {
            let digits = part
                .iter()
                .rev()
                .take_while(|byte| byte.is_ascii_digit())
                .count();
            let (letters, _) = part.split_at(part.len() - digits);
            let is_word = letters.iter().skip(1).all(u8::is_ascii_lowercase)
                || letters.iter().all(u8::is_ascii_uppercase);
            is_word && part.len() < 16 && digits < 8
        })
}

fn url_run_end(text: Text<'_>, start: usize, limit: usize) -> usize {
    text.run_end_within(start, limit, |byte| Alphabet::Url.contains(byte))
}

/// A JSON Web Token is a JSON header and two or four more parts, in Base64 with dots between them.
fn jwt_end(text: Text<'_>, start: usize) -> Option<usize> {
    // A word inside a run of Base64 starts no token. Each such run is therefore read only once.
    let is_inside = matches!(text.back(start, 1), b'-' | b'_')
        && text.run_start(start, 64, |byte| Alphabet::Url.contains(byte)) + 64 == start;
    if is_inside
        || !["eyJ", "eyA", "ewo"]
            .iter()
            .any(|prefix| text.has(start, prefix))
    {
        return None;
    }
    let part_end =
        |start| text.run_end_within(url_run_end(text, start, usize::MAX), 2, |byte| byte == b'=');
    let mut end = part_end(start);
    if end - start < 12 || text.byte(end) != b'.' {
        return None;
    }
    // One that was cut short still shows its claims. An encrypted one may have an empty second part.
    let has_claims = text.has(end, ".ey") || text.has(end, ".ew");
    let mut parts = 1;
    while parts < if has_claims { 3 } else { 5 } && text.byte(end) == b'.' {
        let next = part_end(end + 1);
        if next == end + 1 && (parts > 1 || text.byte(next) != b'.') {
            break;
        }
        end = next;
        parts += 1;
    }
    (has_claims || parts >= 3).then_some(end)
}

fn read_webhook(text: Text<'_>, start: usize) -> Option<Range<usize>> {
    let path = start
        + WEBHOOKS
            .iter()
            .find(|webhook| text.has(start, webhook))?
            .len();
    let end = text.run_end_within(path, JUDGED_LENGTH, |byte| {
        Alphabet::Url.contains(byte) || byte == b'/'
    });
    let secret = text.slice(path..end);
    (secret.len() >= MIN_LENGTH && !value::is_masked(secret) && !value::is_placeholder(secret))
        .then_some(path..end)
}

/// Kubernetes keeps a whole PEM file in Base64.
fn encoded_private_key_end(text: Text<'_>, start: usize) -> Option<usize> {
    // `-----BEGIN`, and then `PRIVATE` at each of its three possible offsets.
    let head = text.slice(start..start + 60);
    let is_key = text.has(start, "LS0tLS1CRUdJTi")
        && ["UFJJVkFU", "BSSVZBVE", "QUklWQVRF"]
            .iter()
            .any(|word| contains(head, word));
    is_key.then(|| text.run_end(start, |byte| Alphabet::Base64.contains(byte)))
}

/// Artifactory's encrypted passwords are `AP`, a hexadecimal digit and Base58.
fn artifactory_end(text: Text<'_>, start: usize, end: usize) -> Option<usize> {
    let word = text.slice(start..end);
    let stands_alone =
        !b"+/-_".contains(&text.back(start, 1)) && !Alphabet::Base64.contains(text.byte(end));
    let has_marker = matches!(text.byte(start + 2), b'0'..=b'9' | b'A'..=b'F');
    (has_marker && stands_alone && (MIN_LENGTH..=40).contains(&word.len()) && looks_random(word))
        .then_some(end)
}

/// A Discord bot's token is its id, a time and a signature.
fn discord_end(text: Text<'_>, start: usize) -> Option<usize> {
    let id_end = url_run_end(text, start, 29);
    if id_end - start < 24
        || text.byte(id_end) != b'.'
        || url_run_end(text, id_end + 1, 7) != id_end + 7
        || text.byte(id_end + 7) != b'.'
    {
        return None;
    }
    let end = url_run_end(text, id_end + 8, 64);
    (end - id_end - 8 >= 27 && looks_random(text.slice(start..end))).then_some(end)
}

/// A Telegram bot's token is its id, a colon and 35 characters.
fn telegram_end(text: Text<'_>, start: usize) -> Option<usize> {
    let colon = text.run_end_within(start, 11, |byte| byte.is_ascii_digit());
    if colon - start < 8 || text.byte(colon) != b':' {
        return None;
    }
    let end = url_run_end(text, colon + 1, 37);
    let secret = text.slice(colon + 1..end);
    ((34..=35).contains(&secret.len())
        && secret.iter().any(u8::is_ascii_uppercase)
        && !is_words(secret))
    .then_some(end)
}

/// Formats whose fixed part is inside them or at their end.
fn unprefixed_end(text: Text<'_>, start: usize, word_end: usize) -> Option<usize> {
    // Microsoft Entra's client secrets
    if text.has(start + 4, "Q~") && text.byte(start + 3).is_ascii_digit() {
        let end = text.run_end_within(start, 40, |byte| {
            Alphabet::Dotted.contains(byte) || byte == b'~'
        });
        return (end - start >= 37).then_some(end);
    }
    // Azure's storage keys, and the keys of its other services
    if text.has(start + 76, "+ASt") && text.has(start + 86, "==") {
        return text
            .slice(start..start + 88)
            .iter()
            .all(|&byte| Alphabet::Base64.contains(byte))
            .then_some(start + 88);
    }
    match word_end - start {
        84 if text.has(start + 52, "JQQJ99") => Some(word_end),
        // Mailchimp
        32 if text.has(word_end, "-us") => {
            let end = text.run_end_within(word_end + 3, 2, |byte| byte.is_ascii_digit());
            (end > word_end + 3 && text.ends_word(end)).then_some(end)
        }
        // Airtable
        17 if text.has(start, "pat") && text.byte(word_end) == b'.' => {
            let end = text.run_end_within(word_end + 1, 65, |byte| byte.is_ascii_hexdigit());
            (end == word_end + 65).then_some(end)
        }
        // Terraform Cloud
        14 if text.has(word_end, ".atlasv1.") => Some(url_run_end(text, word_end + 9, usize::MAX)),
        _ => None,
    }
}

/// An AWS secret key has no mark of its own, but usually stands near its key id.
fn find_aws_secret(text: Text<'_>, key_id: &Range<usize>, found: &mut Vec<Range<usize>>) {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let mut at = key_id.start.saturating_sub(AWS_SECRET_DISTANCE);
    while at < (key_id.end + AWS_SECRET_DISTANCE).min(text.len()) {
        let end = text.run_end_within(at, AWS_SECRET_LENGTH + 8, is_part);
        let start = text.skip_escape(at);
        let key = text.slice(start..end);
        let has_both_cases =
            key.iter().any(u8::is_ascii_uppercase) && key.iter().any(u8::is_ascii_lowercase);
        if key.len() == AWS_SECRET_LENGTH
            && !is_part(text.back(at, 1))
            && has_both_cases
            && looks_random(key)
        {
            found.push(start..end);
        }
        at = end + 1;
    }
}
