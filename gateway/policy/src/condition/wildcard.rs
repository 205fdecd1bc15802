//! Matching a sequence against a pattern with wildcards, without recursion.

/// Whether `name` matches `pattern`, in which `*` is any run of characters and `?` is one.
pub(super) fn matches_name(pattern: &str, name: &str) -> bool {
    matches_sequence(
        pattern.chars(),
        name.chars(),
        |expected| *expected == '*',
        |expected, letter| expected == '?' || expected == letter,
    )
}

/// Whether `items` match `pattern`. An element for which `is_run` holds matches any run of items,
/// and each other element matches one item that it `accepts`.
///
/// Only the latest run ever needs to grow, so the time is at most the product of the two lengths.
pub(super) fn matches_sequence<P, I>(
    mut pattern: P,
    mut items: I,
    is_run: impl Fn(&P::Item) -> bool,
    accepts: impl Fn(P::Item, I::Item) -> bool,
) -> bool
where
    P: Iterator + Clone,
    I: Iterator + Clone,
{
    let mut after_latest_run = None;
    loop {
        let expected = pattern.next();
        if expected.as_ref().is_some_and(&is_run) {
            after_latest_run = Some((pattern.clone(), items.clone()));
            continue;
        }
        let is_accepted = match (expected, items.next()) {
            (None, None) => return true,
            (Some(expected), Some(item)) => accepts(expected, item),
            _ => false,
        };
        if is_accepted {
            continue;
        }
        let Some((rest_of_pattern, rest_of_items)) = &mut after_latest_run else {
            return false;
        };
        if rest_of_items.next().is_none() {
            return false;
        }
        pattern = rest_of_pattern.clone();
        items = rest_of_items.clone();
    }
}
