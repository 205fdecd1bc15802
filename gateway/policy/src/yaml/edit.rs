//! Adding an entry to a file's text. Text is only inserted, so comments, layout and line ends stay.

use super::{Node, Problem, Source};

/// The indentation of one level, in an entry that is to be added.
const STEP: &str = "  ";

/// Text, and the offset in the file's body at which it goes.
struct Insertion {
    at: usize,
    text: String,
}

impl Source {
    /// Returns the text with one more entry in the top-level mapping `section`, which is added if
    /// it is absent. `entry` is a key and its value in block style, indented by two spaces a level.
    pub fn with_entry(&self, section: &str, entry: &str) -> Result<String, Problem> {
        let root = self.parse()?;
        let mut sections = root.entries()?.iter();
        let found = sections.find(|(key, _)| key.text().is_ok_and(|name| name == section));
        let insertion = match found {
            Some((key, value)) if value.span.start < key.span.start => {
                return Err(key.problem("this is an alias, so no entry can be added to it"));
            }
            Some((_, value)) if value.is_in_braces() => value.insertion_in_braces(entry)?,
            Some((key, value)) => {
                value.entries()?;
                insertion_below(self.body(), key.span.start, entry)
            }
            None => {
                let whole = format!("{section}:\n{}", indented(entry, STEP, STEP));
                if root.is_in_braces() {
                    root.insertion_in_braces(&whole)?
                } else {
                    let margin = indentation(line_at(self.body(), root.span.start));
                    Insertion {
                        at: self.body().len(),
                        text: indented(&whole, margin, STEP),
                    }
                    .on_own_line(self.body())
                }
            }
        };
        Ok(self.with_insertion(insertion))
    }

    fn with_insertion(&self, Insertion { at, mut text }: Insertion) -> String {
        if line_at(self.body(), 0).ends_with("\r\n") {
            text = text.replace('\n', "\r\n");
        }
        let byte_order_mark = self.text.len() - self.body().len();
        let split = self.text.split_at_checked(byte_order_mark + at);
        let (before, after) = split.unwrap_or((&self.text, ""));
        [before, &text, after].concat()
    }
}

impl Node<'_> {
    fn is_in_braces(&self) -> bool {
        let spelled = self.source.body().get(self.span.start..);
        self.is_map() && spelled.is_some_and(|text| text.starts_with('{'))
    }

    /// The entry goes first, where no comment or last comma is in the way. It is written as JSON,
    /// so that a file of JSON stays one.
    fn insertion_in_braces(&self, entry: &str) -> Result<Insertion, Problem> {
        let entry = Source {
            name: "the new entry".to_owned(),
            text: entry.to_owned(),
        };
        let object = entry.parse()?.to_json()?;
        let member = object.get(1..object.len() - 1).unwrap_or_default();
        let comma = if self.entries()?.is_empty() { "" } else { "," };

        let at = self.span.start + 1;
        let rest = self.source.body().get(at..).unwrap_or_default();
        let mut lines = rest.split_inclusive('\n');
        Ok(match (lines.next(), lines.find(|line| has_content(line))) {
            (Some(first), Some(next)) if !has_content(first) => Insertion {
                at: at + first.len(),
                text: format!("{}{member}{comma}\n", indentation(next)),
            },
            _ => Insertion {
                at,
                text: format!(" {member}{comma}"),
            },
        })
    }
}

impl Insertion {
    /// A file's last line may lack its line end.
    fn on_own_line(mut self, body: &str) -> Self {
        if self.at == body.len() && !body.ends_with('\n') {
            self.text.insert(0, '\n');
        }
        self
    }
}

/// Puts the entry last in the block mapping whose key starts at `key_start`. Comments that are
/// indented stay with the entry above them, and the others with the key below.
fn insertion_below(body: &str, key_start: usize, entry: &str) -> Insertion {
    let outer = indentation(line_at(body, key_start));
    let mut lines = body
        .get(key_start..)
        .unwrap_or_default()
        .split_inclusive('\n');
    let mut offset = key_start + lines.next().unwrap_or_default().len();
    let mut at = offset;
    let mut margin = None;
    for line in lines {
        offset += line.len();
        let is_inside = indentation(line).len() > outer.len();
        if has_content(line) {
            if !is_inside {
                break;
            }
            margin.get_or_insert(indentation(line));
        }
        if is_inside && !line.trim().is_empty() {
            at = offset;
        }
    }
    let margin = margin.unwrap_or(STEP);
    let step = margin.get(outer.len()..).unwrap_or(STEP);
    let text = indented(entry, margin, step);
    Insertion { at, text }.on_own_line(body)
}

/// Puts `margin` before each line, and `step` in the place of each level of its indentation.
fn indented(entry: &str, margin: &str, step: &str) -> String {
    let mut text = String::new();
    for line in entry.lines() {
        let levels = step.repeat(indentation(line).len() / STEP.len());
        text.push_str(&format!("{margin}{levels}{}\n", line.trim_start()));
    }
    text
}

/// The whole line that has the byte at `offset`, with its line end.
fn line_at(body: &str, offset: usize) -> &str {
    let mut end = 0;
    let mut lines = body.split_inclusive('\n');
    let found = lines.find(|line| {
        end += line.len();
        offset < end
    });
    found.unwrap_or_default()
}

fn indentation(line: &str) -> &str {
    let width = line.len() - line.trim_start_matches(' ').len();
    line.get(..width).unwrap_or_default()
}

/// Whether the line is neither blank nor a comment.
fn has_content(line: &str) -> bool {
    let text = line.trim();
    !text.is_empty() && !text.starts_with('#')
}
