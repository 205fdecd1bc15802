//! A table of keys as a JSON Schema, for editors.

use serde_json::{Map, Value, json};

use super::{Shape, Table};

impl Table {
    /// With `variables`, any single value may contain a `${NAME}`.
    pub fn json_schema(&self, title: &str, variables: bool) -> Value {
        let mut writer = Writer {
            definitions: Map::new(),
            variables,
        };
        let mut schema = writer.object(self);
        schema.insert(
            "$schema".into(),
            "https://json-schema.org/draft/2020-12/schema".into(),
        );
        schema.insert("title".into(), title.into());
        schema.insert("$defs".into(), writer.definitions.into());
        schema.into()
    }
}

struct Writer {
    definitions: Map<String, Value>,
    variables: bool,
}

type Schema = Map<String, Value>;

fn schema<const N: usize>(members: [(&str, Value); N]) -> Schema {
    members
        .into_iter()
        .map(|(keyword, value)| (keyword.to_owned(), value))
        .collect()
}

impl Writer {
    fn shape(&mut self, shape: Shape) -> Schema {
        // YAML reads `10_000` as text.
        let spelled = |types, pattern: &str| schema([("type", types), ("pattern", pattern.into())]);
        let mut single = |name, schema| self.define(name, |writer| writer.or_variable(schema));
        match shape {
            Shape::Anything => Schema::new(),
            Shape::Text => self.define("text", |_| {
                schema([("type", json!(["string", "number", "boolean"]))])
            }),
            Shape::Flag => single("flag", schema([("type", "boolean".into())])),
            Shape::Number => single(
                "number",
                spelled(json!(["number", "string"]), "^[-+]?[0-9._]+$"),
            ),
            Shape::Count => {
                let mut count = spelled(json!(["integer", "string"]), "^[1-9][0-9_]*$");
                count.insert("minimum".into(), 1.into());
                single("count", count)
            }
            Shape::Duration => single(
                "duration",
                spelled("string".into(), "^[0-9._]+ *[smhdw][a-z]*$"),
            ),
            Shape::Size => single(
                "size",
                spelled(
                    json!(["integer", "string"]),
                    "^[0-9._]+ *([KMGkmg][Ii]?)?[Bb]?$",
                ),
            ),
            Shape::Word(words) => self.or_variable(schema([("enum", words.into())])),
            Shape::Like(pattern) => self.or_variable(spelled("string".into(), pattern)),
            Shape::List(item) => {
                let list = schema([
                    ("type", "array".into()),
                    ("items", self.shape(*item).into()),
                ]);
                match item {
                    Shape::Map(_) | Shape::Open(..) => list,
                    // A lone value stands for a list of one.
                    _ => schema([("anyOf", json!([list, self.shape(*item)]))]),
                }
            }
            Shape::Named(value) => schema([
                ("type", "object".into()),
                ("additionalProperties", self.shape(*value).into()),
            ]),
            Shape::Map(table) => self.define(table.name, |writer| writer.object(table)),
            Shape::Open(table, pattern, value) => self.define(table.name, |writer| {
                let mut object = writer.object(table);
                object.insert(
                    "patternProperties".into(),
                    json!({ pattern: writer.shape(*value) }),
                );
                object
            }),
            Shape::Either(shapes) => schema([(
                "anyOf",
                shapes.iter().map(|shape| self.shape(*shape)).collect(),
            )]),
        }
    }

    fn object(&mut self, table: &Table) -> Schema {
        let mut properties = Map::new();
        for key in table.keys {
            let mut property = self.shape(key.shape);
            property.insert("description".into(), key.description().into());
            properties.insert(key.name.into(), property.into());
        }
        let mut object = schema([
            ("type", "object".into()),
            ("properties", properties.into()),
            ("additionalProperties", false.into()),
        ]);
        let required: Vec<_> = table
            .keys
            .iter()
            .filter(|key| key.required)
            .map(|key| key.name)
            .collect();
        if !required.is_empty() {
            object.insert("required".into(), required.into());
        }
        object
    }

    fn or_variable(&self, single: Schema) -> Schema {
        if !self.variables {
            return single;
        }
        let variable = json!({ "type": "string", "pattern": r"\$\{" });
        schema([("anyOf", json!([single, variable]))])
    }

    /// A reference to the definition of that name, which is written the first time.
    fn define(&mut self, name: &str, write: impl FnOnce(&mut Self) -> Schema) -> Schema {
        let name = name.to_lowercase();
        if !self.definitions.contains_key(&name) {
            // The name is reserved first, because a condition contains conditions.
            self.definitions.insert(name.clone(), Value::Null);
            let definition = write(self);
            self.definitions.insert(name.clone(), definition.into());
        }
        schema([("$ref", format!("#/$defs/{name}").into())])
    }
}
