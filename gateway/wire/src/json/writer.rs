//! Writing JSON objects without building a tree first.

use super::write_quoted;

/// Writes a JSON object straight into its text. Keys are the gateway's own, and need no escaping.
#[derive(Clone, Debug, Default)]
pub struct ObjectWriter(String);

impl ObjectWriter {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(String::with_capacity(bytes))
    }

    pub fn clear(&mut self) -> &mut Self {
        self.0.clear();
        self
    }

    #[inline(always)]
    fn key(&mut self, key: &str) -> &mut String {
        if !matches!(self.0.as_bytes().last(), None | Some(b'{')) {
            self.0.push(',');
        }
        self.0.push('"');
        self.0.push_str(key);
        self.0.push_str("\":");
        &mut self.0
    }

    #[inline(always)]
    pub fn json(&mut self, key: &str, json: &str) -> &mut Self {
        self.key(key).push_str(json);
        self
    }

    #[inline]
    pub fn text(&mut self, key: &str, text: &str) -> &mut Self {
        write_quoted(self.key(key), text);
        self
    }

    #[inline]
    pub fn optional_text(&mut self, key: &str, text: Option<&str>) -> &mut Self {
        match text {
            Some(text) => self.text(key, text),
            None => self,
        }
    }

    pub fn texts(&mut self, key: &str, texts: &[impl AsRef<str>]) -> &mut Self {
        let out = self.key(key);
        out.push('[');
        for (at, text) in texts.iter().enumerate() {
            if at > 0 {
                out.push(',');
            }
            write_quoted(out, text.as_ref());
        }
        out.push(']');
        self
    }

    /// Writes a list with one object for each of `items`.
    pub fn objects<T>(
        &mut self,
        key: &str,
        items: &[T],
        write: impl Fn(&T, &mut Self),
    ) -> &mut Self {
        self.key(key).push('[');
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.0.push(',');
            }
            self.0.push('{');
            write(item, self);
            self.0.push('}');
        }
        self.0.push(']');
        self
    }

    #[inline]
    pub fn number(&mut self, key: &str, number: impl itoa::Integer) -> &mut Self {
        self.json(key, itoa::Buffer::new().format(number))
    }

    pub fn flag(&mut self, key: &str, flag: bool) -> &mut Self {
        self.json(key, if flag { "true" } else { "false" })
    }

    pub fn object(&mut self, key: &str, inner: Self) -> &mut Self {
        self.key(key).extend(["{", &inner.0, "}"]);
        self
    }

    pub fn optional_object(&mut self, key: &str, inner: Option<Self>) -> &mut Self {
        match inner {
            Some(inner) => self.object(key, inner),
            None => self,
        }
    }

    /// Adds the members of another object.
    pub fn extend(&mut self, members: &str) -> &mut Self {
        if !self.0.is_empty() && !members.is_empty() {
            self.0.push(',');
        }
        self.0.push_str(members);
        self
    }

    /// The text between the braces.
    pub fn members(&self) -> &str {
        &self.0
    }

    pub fn finish(&self) -> String {
        ["{", &self.0, "}"].concat()
    }
}
