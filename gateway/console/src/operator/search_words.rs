//! What a person types to filter a list of requests or of accounts.

use crate::error::ConsoleError;

const MAX_WORDS: usize = 8;

/// Words that must each be part of a text, in any letter case.
pub(super) struct SearchWords {
    /// The spellings of each word, of which one must be found.
    words: Vec<Vec<String>>,
}

impl SearchWords {
    pub(super) fn new(typed: &str) -> Result<Self, ConsoleError> {
        Self::with_spellings(typed, |_| None)
    }

    /// `other_spelling` gives another text that stands for a word, such as its pseudonym.
    pub(super) fn with_spellings(
        typed: &str,
        other_spelling: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ConsoleError> {
        let mut words = Vec::new();
        for word in typed.split_whitespace() {
            if words.len() == MAX_WORDS {
                return Err(ConsoleError::bad_request(format!(
                    "A filter is at most {MAX_WORDS} words."
                )));
            }
            let mut spellings = vec![word.to_lowercase()];
            spellings.extend(other_spelling(word).map(|other| other.to_lowercase()));
            words.push(spellings);
        }
        Ok(Self { words })
    }

    /// Joins texts into one that [`Self::are_in`] can search.
    pub(super) fn haystack<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
        let texts: Vec<_> = texts.into_iter().map(String::as_str).collect();
        texts.join(" ").to_lowercase()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub(super) fn are_in(&self, haystack: &str) -> bool {
        let is_found =
            |spellings: &Vec<String>| spellings.iter().any(|word| haystack.contains(word));
        self.words.iter().all(is_found)
    }
}
