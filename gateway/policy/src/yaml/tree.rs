//! Building the tree from the parser's events.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use foldhash::fast::RandomState;
use granit_parser::{Event, Parser, ScalarStyle, StrInput};
use mcp_pep_wire::is_invisible;

use super::{Content, Node, Problem, Source};

const MAX_DEPTH: usize = 64;
/// How many values aliases may repeat, so that a small file cannot expand without end.
const MAX_ALIAS_EXPANSION: usize = 1_000_000;
/// A text counts as one more value for each this many bytes, since an alias may copy it.
const BYTES_PER_VALUE: usize = 64;
const NO_BREAK_SPACE: char = '\u{a0}';
const CURLY_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

/// A mapping's key and value.
type Entry<'s> = (Node<'s>, Node<'s>);

pub(super) fn build(source: &Source) -> Result<Node<'_>, Problem> {
    let mut builder = Builder {
        source,
        parser: Parser::new_from_str(source.body()),
        anchors: HashMap::new(),
        repeated: 0,
        reached: 0,
        bracket_end: None,
    };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (event, span) if event.is_node() => {
                let node = builder.node(event, span, 0)?;
                if matches!(node.content, Content::Null) {
                    continue;
                }
                if root.is_some() {
                    return Err(node
                        .problem("a second YAML document starts here")
                        .hint("remove the `---`"));
                }
                root = Some(node);
            }
            _ => {}
        }
    }
    root.ok_or_else(|| Problem::new(format!("{} is empty", source.name)))
}

/// What a web page or a word processor puts in place of YAML's own spaces and quotes. It would
/// become part of a name, and a deny of that name would never match.
fn pasted_character(text: &str) -> Option<char> {
    if text.is_ascii() {
        return None;
    }
    // A variation selector ends many an emoji.
    let is_stray = |letter: &char| is_invisible(*letter) && *letter != '\u{fe0f}';
    let first = text
        .chars()
        .next()
        .filter(|letter| is_stray(letter) || CURLY_QUOTES.contains(letter));
    let after_colon = || text.contains(":\u{a0}").then_some(NO_BREAK_SPACE);
    first
        .or(text.chars().next_back().filter(is_stray))
        .or_else(after_colon)
}

struct Builder<'s> {
    source: &'s Source,
    parser: Parser<'s, StrInput<'s>>,
    anchors: HashMap<usize, Node<'s>>,
    repeated: usize,
    /// Where the latest event ended.
    reached: usize,
    /// Where the latest list or mapping ended, if a bracket closed it.
    bracket_end: Option<usize>,
}

impl<'s> Builder<'s> {
    fn fail(&self, span: Range<usize>, message: &str) -> Problem {
        Problem::at(self.source, span, message.to_owned())
    }

    fn pasted_character_problem(&self, letter: char, span: Range<usize>) -> Problem {
        let what = if CURLY_QUOTES.contains(&letter) {
            "a curly quote"
        } else {
            "an invisible character"
        };
        self.fail(
            span,
            &format!(
                "{what} (U+{:04X}) would be read as part of this text",
                u32::from(letter)
            ),
        )
        .hint("retype it with plain spaces and quotes; to keep it, put the text in straight quotes")
    }

    fn next(&mut self) -> Result<(Event<'s>, Range<usize>), Problem> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                let span = span.byte_range().unwrap_or_default();
                self.reached = span.end;
                Ok((event, span))
            }
            Some(Err(error)) => {
                let at = error.marker().byte_offset().unwrap_or_default();
                Err(self.syntax_problem(at, &format!("this is not valid YAML: {}", error.info())))
            }
            None => Err(self.fail(0..0, "the file ends too early")),
        }
    }

    /// A syntax error at offset `at`, with a hint if its likely cause is known.
    fn syntax_problem(&self, at: usize, message: &str) -> Problem {
        let problem = self.fail(at..at + 1, message);
        let text = self.source.body();
        if let Some(b'*' | b'{' | b'[' | b'@' | b'%') = text.as_bytes().get(at) {
            return problem.hint("if this is text, put it in quotes");
        }
        // YAML reads on past a no-break space, and fails only at the next line's colon.
        let before = text.get(..at).unwrap_or_default();
        if let Some(space) = before.rfind(NO_BREAK_SPACE)
            && let Some(since) = before.get(space..)
            && since.lines().count() <= 2
        {
            return problem.hint("this line or the one above has a no-break space; retype it");
        }
        problem
    }

    /// The next item of the open list or mapping.
    fn child(&mut self, depth: usize) -> Result<Option<Node<'s>>, Problem> {
        let (event, span) = self.next()?;
        if event.is_node() {
            return self.node(event, span, depth + 1).map(Some);
        }
        let is_bracket = self
            .source
            .body()
            .get(span.clone())
            .is_some_and(|text| text.starts_with([']', '}']));
        self.bracket_end = is_bracket.then_some(span.start + 1);
        Ok(None)
    }

    fn node(
        &mut self,
        event: Event<'s>,
        mut span: Range<usize>,
        depth: usize,
    ) -> Result<Node<'s>, Problem> {
        if depth > MAX_DEPTH {
            return Err(self.fail(span, "nesting is deeper than 64 levels"));
        }
        if event.tag().is_some() {
            return Err(self
                .fail(span, "YAML tags are not supported")
                .hint("quote text that starts with `!`"));
        }
        let anchor = event.anchor_id();
        let content = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, span, depth),
            Event::Scalar { value, style, .. } => {
                let quoted = !matches!(style, ScalarStyle::Plain { .. });
                if !quoted && let Some(letter) = pasted_character(&value) {
                    return Err(self.pasted_character_problem(letter, span));
                }
                if !quoted && matches!(&*value, "" | "~" | "null" | "Null" | "NULL") {
                    Content::Null
                } else {
                    Content::Scalar {
                        text: value,
                        quoted,
                    }
                }
            }
            Event::SequenceStart { .. } => {
                let items = self.items(depth)?;
                span.end = self.container_end(items.last()).unwrap_or(span.end);
                Content::List(items)
            }
            _ => {
                let entries = self.entries(depth)?;
                let last_value = entries.last().map(|(_, value)| value);
                span.end = self.container_end(last_value).unwrap_or(span.end);
                Content::Map(entries)
            }
        };
        let node = Node {
            source: self.source,
            span,
            end: self.reached,
            content,
        };
        if let Some(anchor) = anchor {
            self.count_expansion(&node, node.span.clone(), depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// Where the list or mapping that just closed ends: at its bracket, or with its last value.
    fn container_end(&self, last: Option<&Node<'s>>) -> Option<usize> {
        self.bracket_end.or(last.map(|last| last.span.end))
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node<'s>>, Problem> {
        let mut items = Vec::new();
        while let Some(item) = self.child(depth)? {
            items.push(item);
        }
        for item in &items {
            self.check_not_folded(item)?;
        }
        Ok(items)
    }

    /// Refuses an unquoted item that spans lines. YAML joins an item with a next line that is
    /// indented too far, or lacks its dash or comma.
    fn check_not_folded(&self, item: &Node<'s>) -> Result<(), Problem> {
        let spelled = self.source.body().get(item.span()).unwrap_or_default();
        if let Some(text) = item.unquoted()
            && spelled.trim_end().contains(['\n', '\r'])
        {
            let message = format!("these lines would be read as the one item `{text}`");
            let hint = "line up the dashes, or add the missing comma; \
                if it is one item, put it in quotes";
            return Err(item.problem(message).hint(hint));
        }
        Ok(())
    }

    fn alias(
        &mut self,
        anchor: usize,
        span: Range<usize>,
        depth: usize,
    ) -> Result<Node<'s>, Problem> {
        let node = self.anchors.get(&anchor).cloned();
        let node = node
            .ok_or_else(|| self.fail(span.clone(), "this alias points at a value that holds it"))?;
        self.count_expansion(&node, span, depth)?;
        Ok(node)
    }

    /// Counts the values in `node` against the limits on what aliases may expand to.
    fn count_expansion(
        &mut self,
        node: &Node<'s>,
        span: Range<usize>,
        depth: usize,
    ) -> Result<(), Problem> {
        self.repeated += 1 + text_length(node) / BYTES_PER_VALUE;
        if self.repeated > MAX_ALIAS_EXPANSION || depth > MAX_DEPTH {
            return Err(self.fail(
                span,
                "aliases expand to more than 1,000,000 values or 64 levels",
            ));
        }
        match &node.content {
            Content::List(items) => {
                for item in items {
                    self.count_expansion(item, span.clone(), depth + 1)?;
                }
            }
            Content::Map(entries) => {
                for (key, value) in entries {
                    self.repeated += text_length(key) / BYTES_PER_VALUE;
                    self.count_expansion(value, span.clone(), depth + 1)?;
                }
            }
            Content::Null | Content::Scalar { .. } => {}
        }
        Ok(())
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry<'s>>, Problem> {
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        while let Some(key) = self.child(depth)? {
            let mut value = self
                .child(depth)?
                .ok_or_else(|| key.problem("this key has no value"))?;
            if matches!(value.content, Content::Null) {
                value.span = key.span.clone();
            }
            if key.text()? != "<<" {
                entries.push((key, value));
                continue;
            }
            let maps = if value.is_list() {
                value.items()?
            } else {
                std::slice::from_ref(&value)
            };
            for map in maps {
                merged.extend_from_slice(map.entries()?);
            }
        }
        if entries.len() + merged.len() > 1 {
            merged = new_entries(&entries, &merged)?;
        }
        entries.append(&mut merged);
        Ok(entries)
    }
}

fn text_length(node: &Node<'_>) -> usize {
    match &node.content {
        Content::Scalar { text, .. } => text.len(),
        _ => 0,
    }
}

/// The entries from `<<` whose keys are not taken yet. A key that `own` repeats is an error.
fn new_entries<'s>(own: &[Entry<'s>], merged: &[Entry<'s>]) -> Result<Vec<Entry<'s>>, Problem> {
    let mut seen = HashSet::with_capacity_and_hasher(own.len(), RandomState::default());
    for (key, _) in own {
        let name = key.text()?;
        if !seen.insert(name) {
            return Err(key
                .problem(format!("`{name}` appears twice"))
                .hint("join the two"));
        }
    }
    let mut new = Vec::new();
    for entry @ (key, _) in merged {
        if seen.insert(key.text()?) {
            new.push(entry.clone());
        }
    }
    Ok(new)
}
