//! Finding every match of a policy's own expression, in time that is linear in the text's length.
//!
//! One search by `regex` is linear, but it may read far past its match: `E-[0-9]+(.*;)?` reads to
//! the end of a line that has no `;`. A search for each match would then take quadratic time.

use std::ops::Range;

use regex::Regex;
use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;
use regex_automata::util::syntax;

/// How often `regex` may read one text to its end. It is much faster than [`PikeVm`] for each byte.
const MAX_UNBOUNDED_SEARCHES: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Expression {
    regex: Regex,
    /// The same expression, if its matches can be of any length.
    linear_fallback: Option<NFA>,
}

impl Expression {
    pub(crate) fn new(regex: Regex) -> Self {
        let is_unbounded = syntax::parse(regex.as_str())
            .is_ok_and(|parsed| parsed.properties().maximum_len().is_none());
        // This cannot fail, since `regex` has built the same automaton under a limit of size.
        let automaton = is_unbounded.then(|| NFA::new(regex.as_str()).ok());
        Self {
            regex,
            linear_fallback: automaton.flatten(),
        }
    }

    /// Appends the range of each match that is not empty.
    pub(super) fn find(&self, text: &str, found: &mut Vec<Range<usize>>) {
        let mut add = |range: Range<usize>| {
            if !range.is_empty() {
                found.push(range);
            }
        };
        for (index, hit) in self.regex.find_iter(text).enumerate() {
            add(hit.range());
            if index + 1 == MAX_UNBOUNDED_SEARCHES
                && let Some(automaton) = &self.linear_fallback
            {
                return PikeVm::new(automaton, text, hit.range()).for_each(add);
            }
        }
    }
}

/// One way in which the expression may yet match.
#[derive(Clone, Copy)]
struct Thread {
    state: StateID,
    /// Where its match would start, or `None` if an earlier search has shown that it fails.
    start: Option<usize>,
}

/// Yields the matches that `regex` would, by running the automaton's threads in order of priority.
/// Each search tells the next which threads have failed, so none is followed twice.
struct PikeVm<'a> {
    automaton: &'a NFA,
    text: &'a [u8],
    last_match: Range<usize>,
    /// The threads that were tried past the last match, as they stand one byte after its end.
    failed: Vec<Thread>,
    /// The threads at the current byte, and those that have read it.
    threads: Vec<Thread>,
    advanced: Vec<Thread>,
    pending_states: Vec<StateID>,
    /// For each state, the last step in which a thread was in it.
    visited_in: Vec<u64>,
    steps: u64,
}

impl<'a> PikeVm<'a> {
    fn new(automaton: &'a NFA, text: &'a str, last_match: Range<usize>) -> Self {
        Self {
            automaton,
            text: text.as_bytes(),
            last_match,
            failed: Vec::new(),
            threads: Vec::new(),
            advanced: Vec::new(),
            pending_states: Vec::new(),
            visited_in: vec![0; automaton.states().len()],
            steps: 0,
        }
    }

    /// Moves the threads over the byte at `at`. If one of them matches before that byte, this drops
    /// those of lower priority, and returns where the match starts.
    fn step(&mut self, at: usize) -> Option<usize> {
        self.steps += 1;
        let byte = self.text.get(at).copied();
        for Thread { state, start } in self.threads.drain(..) {
            self.pending_states.push(state);
            while let Some(state) = self.pending_states.pop() {
                match self.visited_in.get_mut(state.as_usize()) {
                    Some(visited) if *visited != self.steps => *visited = self.steps,
                    _ => continue,
                }
                let mut after_byte = None;
                match self.automaton.state(state) {
                    State::ByteRange { trans } => {
                        after_byte = byte
                            .filter(|byte| trans.matches_byte(*byte))
                            .and(Some(trans.next));
                    }
                    State::Sparse(ranges) => after_byte = ranges.matches(self.text, at),
                    State::Dense(table) => after_byte = table.matches(self.text, at),
                    State::Look { look, next } => {
                        let holds = self.automaton.look_matcher().matches(*look, self.text, at);
                        self.pending_states.extend(holds.then_some(*next));
                    }
                    State::Union { alternates } => {
                        self.pending_states.extend(alternates.iter().rev());
                    }
                    State::BinaryUnion { alt1, alt2 } => self.pending_states.extend([*alt2, *alt1]),
                    State::Capture { next, .. } => self.pending_states.push(*next),
                    State::Fail => {}
                    State::Match { .. } => {
                        self.pending_states.clear();
                        return start;
                    }
                }
                self.advanced
                    .extend(after_byte.map(|state| Thread { state, start }));
            }
        }
        None
    }
}

impl Iterator for PikeVm<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Self::Item> {
        // An empty match would be found again where it stands.
        let first_start = self.last_match.end + usize::from(self.last_match.is_empty());
        let mut best = None;
        self.threads.clear();
        // Failed threads come first, so that a new thread ends when it comes to the state of one.
        self.advanced.append(&mut self.failed);
        for at in self.last_match.end..=self.text.len() {
            if best.is_none() && at >= first_start {
                self.threads.push(Thread {
                    state: self.automaton.start_anchored(),
                    start: Some(at),
                });
            }
            if let Some(start) = self.step(at) {
                best = Some(start..at);
                // If one of these matches after all, that match replaces this one, and this list.
                self.failed.clear();
                self.failed
                    .extend(self.advanced.iter().map(|thread| Thread {
                        start: None,
                        ..*thread
                    }));
            }
            std::mem::swap(&mut self.threads, &mut self.advanced);
            if best.is_some() && self.threads.iter().all(|thread| thread.start.is_none()) {
                break;
            }
        }
        self.last_match = best.clone()?;
        best
    }
}
