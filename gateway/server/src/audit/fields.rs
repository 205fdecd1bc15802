//! How callers and their values appear in records.

use std::borrow::Cow;

use compact_str::CompactString;
use mcp_pep_policy::{Caller, Context, Exposure, Selection, Uri};
use mcp_pep_wire::json::write_quoted;

use crate::keys::Keys;
use mcp_pep_wire::json::ObjectWriter;

const MAX_TEXT_BYTES: usize = 256;
/// Of the elements of one call's lists, so that a record stays far smaller than its request.
const MAX_VALUES: usize = 1000;
/// Of the elements of each list in a refused call, which any caller can repeat at will.
const MAX_VALUES_IF_REFUSED: usize = 5;

/// Text that a caller chose, cut to a length that cannot swell the trail.
pub(crate) fn truncated(text: &str) -> Cow<'_, str> {
    match text.get(..text.floor_char_boundary(MAX_TEXT_BYTES)) {
        Some(start) if start.len() < text.len() => format!("{start}…").into(),
        _ => text.into(),
    }
}

pub(crate) fn caller_fields(caller: &Caller) -> String {
    let mut fields = ObjectWriter::default();
    fields
        .text("issuer", &caller.issuer)
        .text("user", &caller.user);
    fields
        .optional_text("client", caller.client.as_deref())
        .optional_text("agent", caller.agent.as_deref());
    if !caller.delegation.is_empty() {
        fields.texts("delegation", &caller.delegation);
    }
    fields.members().to_owned()
}

/// Members of a record that hold long lists, in one form for each decision.
#[derive(Default)]
pub(crate) struct LongLists {
    pub(crate) if_allowed: ObjectWriter,
    pub(crate) if_refused: ObjectWriter,
}

/// Adds `subscriptions`, the pseudonyms of the URIs, or returns it if there are many.
pub(crate) fn note_subscriptions(
    record: &mut ObjectWriter,
    uris: &[Cow<'_, str>],
    keys: &Keys,
) -> Option<LongLists> {
    let canonical = uris
        .iter()
        .take(MAX_VALUES)
        .filter_map(|uri| Uri::parse(uri).ok());
    let pseudonyms: Vec<_> = canonical.map(|uri| keys.pseudonym(uri.as_str())).collect();
    let Some((first, [_, ..])) = pseudonyms.split_at_checked(MAX_VALUES_IF_REFUSED) else {
        record.texts("subscriptions", &pseudonyms);
        return None;
    };
    let mut lists = LongLists::default();
    lists.if_allowed.texts("subscriptions", &pseudonyms);
    lists
        .if_refused
        .texts("subscriptions", first)
        .number("values_seen", uris.len());
    if uris.len() > MAX_VALUES {
        lists.if_allowed.number("values_seen", uris.len());
    }
    Some(lists)
}

/// Adds `values`, or returns it if a list among them is long. Each value is `{"name":…}` with a
/// `clear` text, or a `pseudonym` and perhaps a `masked` text.
pub(crate) fn note_values(
    record: &mut ObjectWriter,
    selection: &Selection<'_>,
    context: &Context<'_>,
    keys: &Keys,
) -> Option<LongLists> {
    let mut values = String::new();
    // Only a call with a long list has this shorter text.
    let mut brief: Option<String> = None;
    let (mut count, mut place_in_list) = (0_usize, 0_usize);
    let mut last_name = CompactString::default();
    selection.visit_values(context, &mut |name, value, exposure| {
        count += 1;
        if last_name == name {
            place_in_list += 1;
        } else {
            (last_name, place_in_list) = (name.into(), 0);
        }
        // A long list cannot push another argument out of the record.
        if count > MAX_VALUES && place_in_list > 0 {
            return;
        }
        let start = values.len();
        write_value(&mut values, name, value, exposure, keys);
        match (&mut brief, place_in_list < MAX_VALUES_IF_REFUSED) {
            (Some(brief), true) => brief.push_str(values.get(start..).unwrap_or_default()),
            (None, false) => brief = values.get(..start).map(str::to_owned),
            _ => {}
        }
    });
    if count == 0 {
        return None;
    }
    values.push(']');
    let Some(brief) = brief else {
        record.json("values", &values);
        return None;
    };
    let mut lists = LongLists::default();
    lists.if_allowed.json("values", &values);
    lists
        .if_refused
        .json("values", &(brief + "]"))
        .number("values_seen", count);
    if count > MAX_VALUES {
        lists.if_allowed.number("values_seen", count);
    }
    Some(lists)
}

fn write_value(
    values: &mut String,
    name: &str,
    value: &str,
    exposure: Option<Exposure>,
    keys: &Keys,
) {
    values.reserve(96);
    values.push_str(if values.is_empty() {
        "[{\"name\":"
    } else {
        ",{\"name\":"
    });
    write_quoted(values, name);
    let mut add = |key: &str, text: &str| {
        values.extend([",\"", key, "\":"]);
        write_quoted(values, text);
    };
    match exposure {
        Some(Exposure::Clear) => add("clear", &truncated(value)),
        Some(Exposure::Masked) => add("masked", &masked(&truncated(value))),
        None => {}
    }
    if exposure != Some(Exposure::Clear) || value.len() > MAX_TEXT_BYTES {
        add("pseudonym", &keys.pseudonym(value));
    }
    values.push('}');
}

/// Keeps the shape of a text and the first letter of each longer word, and no digit.
fn masked(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for word in text.split_inclusive(char::is_whitespace) {
        let keeps_initial = word.trim_end().chars().count() > 2;
        for (at, letter) in word.chars().enumerate() {
            let is_kept = letter.is_whitespace()
                || letter.is_ascii_punctuation()
                || (at == 0 && keeps_initial && letter.is_alphabetic());
            out.push(if is_kept { letter } else { '*' });
        }
    }
    out
}
