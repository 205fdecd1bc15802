//! Other parties' text as HTML in which nothing hides.

use std::fmt::{self, Display, Write};

use askama::filters::{Escaper, Html, HtmlSafe};
use jiff::Timestamp;
use mcp_pep_wire::json::{Depth, Document, Kind, Value};
use mcp_pep_wire::{is_invisible, visible};

/// Deeper levels get no more indentation, so that a small text cannot make a huge page.
const MAX_INDENT: usize = 12;
/// Deeper JSON is shown as one line.
const MAX_JSON_DEPTH: usize = 128;

/// HTML that templates take as it is. Only this module makes it.
#[derive(Default)]
pub(super) struct Markup {
    html: String,
    /// Line ends and tabs are marked too, but honest text is full of them.
    pub(super) has_unusual_marks: bool,
}

impl HtmlSafe for Markup {}

impl Display for Markup {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.html)
    }
}

impl Markup {
    fn tags(&mut self, html: &'static str) -> &mut Self {
        self.html.push_str(html);
        self
    }

    fn text(&mut self, text: &str) -> &mut Self {
        let mut rest = text;
        while !rest.is_empty() {
            let (plain, after) = split_before(rest, is_invisible);
            let (hidden, after) = split_before(after, |letter| !is_invisible(letter));
            Html.write_escaped_str(&mut self.html, plain).ok();
            if !hidden.is_empty() {
                write!(self.html, r#"<mark dir="ltr">{}</mark>"#, visible(hidden)).ok();
            }
            self.has_unusual_marks |=
                hidden.contains(|letter| !matches!(letter, '\n' | '\r' | '\t'));
            rest = after;
        }
        self
    }

    /// The style sets groups of digits apart, and adds no character.
    fn number(&mut self, text: &str) -> &mut Self {
        let (sign, rest) = split_before(text, |letter| letter.is_ascii_digit());
        let (mut whole, fraction) = split_before(rest, |letter| !letter.is_ascii_digit());
        self.text(sign);
        if (5..=30).contains(&whole.len()) {
            while let Some((group, rest)) = whole
                .split_at_checked((whole.len() + 2) % 3 + 1)
                .filter(|_| whole.len() > 3)
            {
                self.tags(r#"<span class="digits">"#)
                    .text(group)
                    .tags("</span>");
                whole = rest;
            }
        }
        self.text(whole).text(fraction)
    }

    /// Quotes and backslashes are escaped, so that no text can pass for the end of its string.
    fn string(&mut self, opening: &'static str, text: &str) -> &mut Self {
        let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
        self.tags(opening)
            .text("\"")
            .text(&escaped)
            .text("\"")
            .tags("</bdi>")
    }

    fn new_line(&mut self, depth: usize) -> &mut Self {
        self.html.push('\n');
        self.html
            .extend(std::iter::repeat_n("  ", depth.min(MAX_INDENT)));
        self
    }

    fn json(&mut self, value: Value<'_>, depth: usize) -> &mut Self {
        let (opening, closing) = match value.kind() {
            Kind::Object => ("{", "}"),
            Kind::Array => ("[", "]"),
            Kind::String => {
                return self.string(
                    r#"<bdi dir="ltr" class="string">"#,
                    &value.text().unwrap_or_default(),
                );
            }
            Kind::Number => return self.tags("<b>").number(value.raw()).tags("</b>"),
            Kind::Bool | Kind::Null => return self.tags("<b>").text(value.raw()).tags("</b>"),
        };
        let members = value.members().map(|(key, member)| (Some(key), member));
        let mut is_empty = true;
        self.tags(opening);
        for (key, child) in members.chain(value.elements().map(|element| (None, element))) {
            self.tags(if std::mem::take(&mut is_empty) {
                ""
            } else {
                ","
            })
            .new_line(depth + 1);
            if let Some(key) = key {
                self.string(r#"<bdi dir="ltr">"#, &key).tags(": ");
            }
            self.json(child, depth + 1);
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.tags(closing)
    }

    fn build(make: impl FnOnce(&mut Self) -> &mut Self) -> Self {
        let mut markup = Self::default();
        make(&mut markup);
        markup
    }
}

fn split_before(text: &str, is_boundary: impl Fn(char) -> bool) -> (&str, &str) {
    text.find(is_boundary)
        .and_then(|at| text.split_at_checked(at))
        .unwrap_or((text, ""))
}

/// Isolated, so that right-to-left letters cannot reorder what stands beside them.
pub(super) fn escaped(text: impl AsRef<str>) -> Markup {
    Markup::build(|html| html.tags("<bdi>").text(text.as_ref()).tags("</bdi>"))
}

pub(super) fn number(text: impl AsRef<str>) -> Markup {
    Markup::build(|html| html.number(text.as_ref()))
}

pub(super) fn pretty_json(json: &str) -> Markup {
    Markup::build(
        |html| match Document::parse(json.as_bytes(), Depth::whole(MAX_JSON_DEPTH)) {
            Ok(document) => html.json(document.root(), 0),
            Err(_) => html.text(json),
        },
    )
}

/// A file's lines, each in an element of its own. Those that are YAML comments are told apart.
pub(super) fn source_listing(text: impl AsRef<str>) -> Markup {
    Markup::build(|html| {
        text.as_ref().lines().fold(html, |html, line| {
            let opening = if line.trim_start().starts_with('#') {
                r#"<span class="comment">"#
            } else {
                "<span>"
            };
            html.tags(opening).text(line).tags("\n</span>")
        })
    })
}

/// "3 min ago" or "in 2 h", with the exact time as its title.
pub(super) fn relative_time(time: impl AsRef<str>) -> Markup {
    let Ok(time) = time.as_ref().parse::<Timestamp>() else {
        return escaped(time);
    };
    let seconds = time.as_second() - Timestamp::now().as_second();
    let words = match (seconds > 0, seconds.unsigned_abs()) {
        (false, ..60) => "just now".to_owned(),
        (false, distance) => format!("{} ago", approximate_duration(distance)),
        (true, distance) => format!("in {}", approximate_duration(distance)),
    };
    let html = format!(r#"<time datetime="{time:.0}" title="{time:.0}">{words}</time>"#);
    Markup {
        html,
        has_unusual_marks: false,
    }
}

fn approximate_duration(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        60..5400 => format!("{} min", (seconds + 30) / 60),
        5400..172_800 => format!("{} h", (seconds + 1800) / 3600),
        _ => format!("{} days", (seconds + 43_200) / 86_400),
    }
}
