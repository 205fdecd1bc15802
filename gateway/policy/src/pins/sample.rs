//! Made-up arguments for a pinned definition, for the cases that commands write.

use mcp_pep_wire::json::Value;

use super::Definition;

impl Definition {
    /// A value in JSON for each required argument whose type makes one easy to guess.
    /// [`Self::takes`] tells whether the schema accepts them.
    pub fn sample_arguments(&self) -> Vec<(String, String)> {
        let schema = self.schema().json();
        let sample = |name: Value<'_>| {
            let name = name.text()?;
            let json = sample_value(schema.at(&["properties", &name])?)?;
            Some((name.into_owned(), json))
        };
        let required = schema.get("required").into_iter();
        required
            .flat_map(Value::elements)
            .filter_map(sample)
            .collect()
    }
}

fn sample_value(schema: Value<'_>) -> Option<String> {
    // Other text from a server might not be read back alike from a YAML file.
    let is_plain = |choice: &Value<'_>| {
        let mut bytes = choice.raw().bytes();
        bytes.all(|byte| matches!(byte, b' '..=b'~') && byte != b'\\')
    };
    if let Some(choices) = schema.get("enum") {
        let choice = choices.elements().find(is_plain)?;
        return Some(choice.raw().to_owned());
    }
    let json = match schema.get("type").and_then(Value::text).as_deref() {
        Some("string") | None => "\"example\"",
        Some("number" | "integer") => "1",
        Some("boolean") => "true",
        Some("array") => "[]",
        Some("object") => "{}",
        Some(_) => return None,
    };
    Some(json.to_owned())
}
