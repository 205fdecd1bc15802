//! Unicode's equivalent spellings of one text. Some file systems and servers take them for one
//! name.

use std::borrow::Cow;

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

/// The composed and the decomposed spelling, where they differ from `text`.
pub(crate) fn other_spellings(text: &str) -> Vec<String> {
    if text.is_ascii() {
        return Vec::new();
    }
    let spellings = [
        composed(text),
        DecomposingNormalizerBorrowed::new_nfd().normalize(text),
    ];
    spellings
        .into_iter()
        .filter(|spelling| spelling != text)
        .map(Cow::into_owned)
        .collect()
}
