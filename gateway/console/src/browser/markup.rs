//! Rendering untrusted text as HTML: escaped, and with each invisible character spelled out.

use std::fmt::{self, Display, Write};
use std::ops::RangeInclusive;

use askama::filters::{Escaper, Html, HtmlSafe};
use jiff::Timestamp;
use mcp_pep_wire::json::{Depth, Document, Kind, Value};
use mcp_pep_wire::{is_invisible, visible};

/// The deepest level that is indented further, so that a small text cannot make a huge page.
const MAX_INDENT: usize = 12;
/// The deepest JSON that is indented at all. Deeper JSON is shown as one line.
const MAX_JSON_DEPTH: usize = 128;
/// A number is grouped if it has this many digits before its point.
const GROUPED_DIGITS: RangeInclusive<usize> = 5..=30;

/// HTML that templates take as it is. Only this module makes it.
#[derive(Default)]
pub(super) struct Markup {
    html: String,
    /// Whether the text has invisible characters other than line ends and tabs. Those are marked
    /// too, but ordinary text is full of them.
    pub(super) has_unusual_marks: bool,
}

impl HtmlSafe for Markup {}

impl Display for Markup {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.html)
    }
}

impl Markup {
    /// Appends HTML as it is. Only a literal can be passed, and so no untrusted text.
    fn push_html(&mut self, html: &'static str) {
        self.html.push_str(html);
    }

    /// Appends escaped text, with each run of invisible characters spelled out and highlighted.
    fn push_text(&mut self, text: &str) {
        let mut rest = text;
        while !rest.is_empty() {
            let (plain, after_plain) = split_before(rest, is_invisible);
            let (hidden, after_hidden) = split_before(after_plain, |letter| !is_invisible(letter));
            Html.write_escaped_str(&mut self.html, plain).ok();
            if !hidden.is_empty() {
                write!(self.html, r#"<mark dir="ltr">{}</mark>"#, visible(hidden)).ok();
            }
            if hidden.contains(|letter| !matches!(letter, '\n' | '\r' | '\t')) {
                self.has_unusual_marks = true;
            }
            rest = after_hidden;
        }
    }

    /// Appends a number, with its digits in groups of three. The style sheet sets the groups apart,
    /// so no character is added.
    fn push_number(&mut self, text: &str) {
        let (sign, unsigned) = split_before(text, |letter| letter.is_ascii_digit());
        let (mut digits, fraction) = split_before(unsigned, |letter| !letter.is_ascii_digit());
        self.push_text(sign);
        if GROUPED_DIGITS.contains(&digits.len()) {
            while digits.len() > 3 {
                let group_length = match digits.len() % 3 {
                    0 => 3,
                    remainder => remainder,
                };
                let Some((group, rest)) = digits.split_at_checked(group_length) else {
                    break;
                };
                self.push_html(r#"<span class="digits">"#);
                self.push_text(group);
                self.push_html("</span>");
                digits = rest;
            }
        }
        self.push_text(digits);
        self.push_text(fraction);
    }

    /// Appends a JSON string. Quotes and backslashes are escaped, so that no text can pass for the
    /// end of its string.
    fn push_string(&mut self, opening_tag: &'static str, text: &str) {
        let contents = text.replace('\\', r"\\").replace('"', r#"\""#);
        self.push_html(opening_tag);
        self.push_text(&format!("\"{contents}\""));
        self.push_html("</bdi>");
    }

    fn push_new_line(&mut self, depth: usize) {
        self.push_html("\n");
        for _ in 0..depth.min(MAX_INDENT) {
            self.push_html("  ");
        }
    }

    fn push_json(&mut self, value: Value<'_>, depth: usize) {
        match value.kind() {
            Kind::Object => self.push_object(value, depth),
            Kind::Array => self.push_array(value, depth),
            Kind::String => {
                let text = value.text().unwrap_or_default();
                self.push_string(r#"<bdi dir="ltr" class="string">"#, &text);
            }
            Kind::Number => {
                self.push_html("<b>");
                self.push_number(value.raw());
                self.push_html("</b>");
            }
            Kind::Bool | Kind::Null => {
                self.push_html("<b>");
                self.push_text(value.raw());
                self.push_html("</b>");
            }
        }
    }

    fn push_object(&mut self, object: Value<'_>, depth: usize) {
        self.push_html("{");
        let mut is_empty = true;
        for (key, member) in object.members() {
            if !is_empty {
                self.push_html(",");
            }
            is_empty = false;
            self.push_new_line(depth + 1);
            self.push_string(r#"<bdi dir="ltr">"#, &key);
            self.push_html(": ");
            self.push_json(member, depth + 1);
        }
        if !is_empty {
            self.push_new_line(depth);
        }
        self.push_html("}");
    }

    fn push_array(&mut self, array: Value<'_>, depth: usize) {
        self.push_html("[");
        let mut is_empty = true;
        for element in array.elements() {
            if !is_empty {
                self.push_html(",");
            }
            is_empty = false;
            self.push_new_line(depth + 1);
            self.push_json(element, depth + 1);
        }
        if !is_empty {
            self.push_new_line(depth);
        }
        self.push_html("]");
    }
}

fn split_before(text: &str, is_boundary: impl Fn(char) -> bool) -> (&str, &str) {
    text.find(is_boundary)
        .and_then(|at| text.split_at_checked(at))
        .unwrap_or((text, ""))
}

/// Renders text in isolation, so that right-to-left letters cannot reorder what stands beside it.
pub(super) fn escaped(text: impl AsRef<str>) -> Markup {
    let mut markup = Markup::default();
    markup.push_html("<bdi>");
    markup.push_text(text.as_ref());
    markup.push_html("</bdi>");
    markup
}

/// Renders a person's name, with their id as its title. One who has no name is shown by their id.
pub(super) fn person(id: impl AsRef<str>, name: &Option<String>) -> Markup {
    let Some(name) = name else {
        return escaped(id);
    };
    let mut markup = Markup::default();
    markup.push_html(r#"<bdi title=""#);
    Html.write_escaped_str(&mut markup.html, &visible(id.as_ref()))
        .ok();
    markup.push_html(r#"">"#);
    markup.push_text(name);
    markup.push_html("</bdi>");
    markup
}

pub(super) fn number(text: impl AsRef<str>) -> Markup {
    let mut markup = Markup::default();
    markup.push_number(text.as_ref());
    markup
}

pub(super) fn pretty_json(json: &str) -> Markup {
    let mut markup = Markup::default();
    match Document::parse(json.as_bytes(), Depth::whole(MAX_JSON_DEPTH)) {
        Ok(document) => markup.push_json(document.root(), 0),
        Err(_) => markup.push_text(json),
    }
    markup
}

/// Renders each line of a YAML file in an element of its own, with a class for comments.
pub(super) fn source_listing(text: impl AsRef<str>) -> Markup {
    let mut markup = Markup::default();
    for line in text.as_ref().lines() {
        if line.trim_start().starts_with('#') {
            markup.push_html(r#"<span class="comment">"#);
        } else {
            markup.push_html("<span>");
        }
        markup.push_text(line);
        markup.push_html("\n</span>");
    }
    markup
}

/// Renders a time as "3 min ago" or "in 2 h", with the exact time as its title.
pub(super) fn relative_time(time: impl AsRef<str>) -> Markup {
    let Ok(time) = time.as_ref().parse::<Timestamp>() else {
        return escaped(time);
    };
    let seconds = time.as_second() - Timestamp::now().as_second();
    let distance = approximate_duration(seconds.unsigned_abs());
    let words = if seconds > 0 {
        format!("in {distance}")
    } else if seconds > -60 {
        "just now".to_owned()
    } else {
        format!("{distance} ago")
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
