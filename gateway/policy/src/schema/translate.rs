//! A server's schema, rewritten as one of draft 2020-12 that the validator can compile.
//!
//! A part that cannot be checked has an unknown result. Taking it as true would make a schema
//! stricter wherever a result is negated, as under `not`, `oneOf` and `if`. So each subschema has
//! two bounds, and a negation takes the other one. The result accepts every value that the server's
//! schema might.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use mcp_pep_wire::json::{Kind, Value};
use serde_json::{Map, Value as Tree, json};

use super::assertion::{self, Flaw};
use super::dialect::{Dialect, is_ecma_pattern};
use super::{Schema, closed, null};

/// A part that is nested deeper goes under `$defs`, so that translating and compiling it cannot
/// exhaust the stack.
const MAX_INLINE_DEPTH: usize = 12;

const FOREIGN_PATTERN: Flaw = "is not an ECMA-262 pattern";
const DEPENDS_ON_SKIPPED: Flaw = "depends on a part that is skipped";
const NOT_AN_OBJECT: Flaw = "is not an object";

pub(super) struct Translation {
    pub(super) schema: Tree,
    /// A sentence for each part that is not checked.
    pub(super) skipped: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Bound {
    /// Accepts what the subschema might accept.
    Upper,
    /// Accepts what the subschema is sure to accept.
    Lower,
}

impl Bound {
    fn opposite(self) -> Self {
        match self {
            Self::Upper => Self::Lower,
            Self::Lower => Self::Upper,
        }
    }

    /// This bound of a schema of which nothing is known. Such a schema might declare any member,
    /// which matters to `unevaluatedProperties` and `unevaluatedItems`.
    fn of_unknown(self) -> Tree {
        match self {
            Self::Upper => json!({ "additionalProperties": true, "items": true }),
            Self::Lower => json!(false),
        }
    }
}

/// A subschema's offset in the schema's text.
type Id = usize;

fn id(subschema: Value<'_>) -> Id {
    subschema.span().start
}

/// One subschema while it is being translated.
struct Output<'a> {
    source: Value<'a>,
    bound: Bound,
    keywords: Map<String, Tree>,
    all_of: Vec<Tree>,
}

impl Output<'_> {
    fn set(&mut self, keyword: &str, value: impl Into<Tree>) {
        self.keywords.insert(keyword.to_owned(), value.into());
    }

    /// Declares a member with any value, unless it is declared already.
    fn admit(&mut self, name: &str) {
        if let Tree::Object(members) = self.keywords.entry("properties").or_insert(json!({})) {
            members.entry(name).or_insert(json!(true));
        }
    }
}

struct Translator<'a> {
    schema: Schema<'a>,
    dialect: Dialect,
    /// The subschemas whose two bounds may differ.
    inexact: HashSet<Id>,
    /// For each subschema, those that contain it or refer to it.
    users: HashMap<Id, Vec<Id>>,
    /// The subschemas that go under `$defs`, and those of them that are not translated yet.
    defined: HashSet<(Id, Bound)>,
    pending: Vec<(Value<'a>, Bound)>,
    /// For a closed subschema, the names that it must admit for any value to fit.
    admitted: HashMap<Id, BTreeSet<String>>,
    inline_depth: usize,
    skipped: BTreeSet<String>,
}

impl Schema<'_> {
    pub(super) fn translate(self) -> Translation {
        let mut translator = Translator {
            schema: self,
            dialect: Dialect::of(self.0),
            inexact: HashSet::default(),
            users: HashMap::default(),
            defined: HashSet::default(),
            pending: Vec::new(),
            admitted: HashMap::default(),
            inline_depth: 0,
            skipped: BTreeSet::new(),
        };
        let mut schema = translator.whole();
        // References can loop, so only a whole pass shows which subschemas lead to a flaw.
        if !translator.inexact.is_empty() {
            translator.mark_users_inexact();
            schema = translator.whole();
        }
        Translation {
            schema,
            skipped: translator.skipped.into_iter().collect(),
        }
    }
}

impl<'a> Translator<'a> {
    fn whole(&mut self) -> Tree {
        self.defined.clear();
        let mut root = self.subschema(self.schema.0, Bound::Upper);
        let mut definitions = Map::new();
        while let Some((source, bound)) = self.pending.pop() {
            let name = format!("{bound:?}{}", id(source));
            definitions.insert(name, self.subschema(source, bound));
        }
        if let Some(keywords) = root.as_object_mut() {
            keywords.insert("$defs".into(), definitions.into());
        }
        root
    }

    fn mark_users_inexact(&mut self) {
        let mut queue: Vec<_> = self.inexact.iter().copied().collect();
        while let Some(inexact) = queue.pop() {
            for user in self.users.remove(&inexact).unwrap_or_default() {
                if self.inexact.insert(user) {
                    queue.push(user);
                }
            }
        }
    }

    fn is_exact(&self, subschema: Value<'_>) -> bool {
        !self.inexact.contains(&id(subschema))
    }

    /// Notes that `part` of `subschema` is not checked.
    fn skip(&mut self, subschema: Value<'a>, part: Value<'a>, flaw: Flaw) {
        self.inexact.insert(id(subschema));
        let pointer = self.schema.pointer_to(part);
        self.skipped.insert(format!("`#{pointer}` {flaw}"));
    }

    fn note_use(&mut self, user: &Output<'a>, part: Value<'a>) {
        self.users
            .entry(id(part))
            .or_default()
            .push(id(user.source));
    }

    /// Translates a part of `output` in place.
    fn inline(&mut self, output: &Output<'a>, part: Value<'a>, bound: Bound) -> Tree {
        if self.inline_depth >= MAX_INLINE_DEPTH && part.kind() == Kind::Object {
            return self.shared(output, part, bound);
        }
        self.note_use(output, part);
        self.inline_depth += 1;
        let translated = self.subschema(part, bound);
        self.inline_depth -= 1;
        translated
    }

    /// Translates a part of `output` under `$defs`, once however often it is used.
    fn shared(&mut self, output: &Output<'a>, part: Value<'a>, bound: Bound) -> Tree {
        self.note_use(output, part);
        if self.defined.insert((id(part), bound)) {
            self.pending.push((part, bound));
        }
        json!({ "$ref": format!("#/$defs/{bound:?}{}", id(part)) })
    }

    fn subschema(&mut self, source: Value<'a>, bound: Bound) -> Tree {
        match source.kind() {
            Kind::Bool if id(source) == id(self.schema.0) && source.raw() == "false" => {
                self.skip(source, source, "cannot be met");
                return bound.of_unknown();
            }
            Kind::Bool => return json!(source.raw() == "true"),
            Kind::Object => {}
            _ => {
                self.skip(source, source, "is not a schema");
                return bound.of_unknown();
            }
        }
        let mut output = Output {
            source,
            bound,
            keywords: Map::new(),
            all_of: Vec::new(),
        };
        for (keyword, value) in self.dialect.keywords(source) {
            if let Err(flaw) = self.add_applicator(&mut output, &keyword, value) {
                self.skip(source, value, flaw);
                output.all_of.push(bound.of_unknown());
            }
            if let Err(flaw) = self.add_assertion(&mut output, &keyword, value) {
                self.skip(source, value, flaw);
                output.all_of.push(json!(bound == Bound::Upper));
            }
        }
        self.relax_required(&mut output);
        self.relax_closed(&mut output);
        if !output.all_of.is_empty() {
            output.keywords.insert("allOf".into(), output.all_of.into());
        }
        if null::is_offered(source) && !null::is_accepted(source) {
            self.inexact.insert(id(source));
            if bound == Bound::Upper {
                return json!({ "if": { "type": "null" }, "else": output.keywords });
            }
        }
        output.keywords.into()
    }

    fn add_assertion(
        &mut self,
        output: &mut Output<'a>,
        keyword: &str,
        value: Value<'a>,
    ) -> Result<(), Flaw> {
        let source = output.source;
        let Some(keyword) = self.dialect.modern_name(source, keyword) else {
            return Ok(());
        };
        let excludes_objects = |names: Vec<String>| !names.iter().any(|name| name == "object");
        match keyword {
            "pattern" => {
                let pattern = value.text().filter(|pattern| is_ecma_pattern(pattern));
                output.set(keyword, pattern.ok_or(FOREIGN_PATTERN)?);
            }
            "type"
                if id(source) == id(self.schema.0)
                    && assertion::type_names(value).is_some_and(excludes_objects) =>
            {
                return Err("cannot be met, since arguments are an object");
            }
            // These are never checked, yet may be all that tells the branches of a `oneOf` apart.
            "format" | "contentEncoding" | "contentMediaType" => {
                self.inexact.insert(id(source));
                if output.bound == Bound::Lower {
                    output.all_of.push(json!(false));
                }
            }
            "maxContains" if source.get("contains").is_some_and(|it| !self.is_exact(it)) => {
                return Err(DEPENDS_ON_SKIPPED);
            }
            _ => {
                if let Some(translated) = assertion::translate(source, keyword, value)? {
                    output.set(keyword, translated);
                }
            }
        }
        Ok(())
    }

    fn add_applicator(
        &mut self,
        output: &mut Output<'a>,
        keyword: &str,
        value: Value<'a>,
    ) -> Result<(), Flaw> {
        let bound = output.bound;
        match keyword {
            "$ref" | "$dynamicRef" | "$recursiveRef" => {
                let reference = value.text();
                let target = reference.and_then(|uri| self.schema.resolve(output.source, &uri));
                let target = target.ok_or("points at nothing in the schema")?;
                let translated = self.shared(output, target, bound);
                output.all_of.push(translated);
            }
            "allOf" => {
                let branches = self.list(output, value)?;
                output.all_of.extend(branches);
            }
            "anyOf" => output.set(keyword, self.list(output, value)?),
            "oneOf" => self.add_one_of(output, value)?,
            "not" => output.set(keyword, self.inline(output, value, bound.opposite())),
            "if" => self.add_conditional(output, value),
            "properties" | "patternProperties" => self.add_properties(output, keyword, value)?,
            "additionalProperties" if self.has_skipped_properties(output.source) => {
                return Err(DEPENDS_ON_SKIPPED);
            }
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                self.add_dependencies(output, value)?;
            }
            "prefixItems" => output.set(keyword, self.list(output, value)?),
            "items" => self.add_items(output, value)?,
            "additionalProperties"
            | "propertyNames"
            | "contains"
            | "unevaluatedProperties"
            | "unevaluatedItems" => output.set(keyword, self.inline(output, value, bound)),
            _ => {}
        }
        Ok(())
    }

    fn list(&mut self, output: &Output<'a>, list: Value<'a>) -> Result<Vec<Tree>, Flaw> {
        let parts = list.elements();
        let parts: Vec<_> = parts
            .map(|part| self.inline(output, part, output.bound))
            .collect();
        if parts.is_empty() {
            return Err("is not a list of schemas");
        }
        Ok(parts)
    }

    fn add_one_of(&mut self, output: &mut Output<'a>, list: Value<'a>) -> Result<(), Flaw> {
        let branches = self.list(output, list)?;
        if list.elements().all(|branch| self.is_exact(branch)) {
            output.set("oneOf", branches);
        } else if output.bound == Bound::Lower {
            // A closer bound would double the work at each level of a recursive schema.
            output.all_of.push(json!(false));
        } else {
            // Some branch might match, and no two are sure to.
            let sure = list.elements();
            let sure: Vec<_> = sure
                .map(|part| self.shared(output, part, Bound::Lower))
                .collect();
            let at_most_one = json!({ "if": { "anyOf": sure }, "then": { "oneOf": sure } });
            output
                .all_of
                .extend([json!({ "anyOf": branches }), at_most_one]);
        }
        Ok(())
    }

    fn add_conditional(&mut self, output: &mut Output<'a>, condition: Value<'a>) {
        let bound = output.bound;
        let [then, otherwise] = ["then", "else"].map(|keyword| match output.source.get(keyword) {
            Some(branch) if branch.kind() != Kind::Null => self.inline(output, branch, bound),
            _ => json!(true),
        });
        let translated = self.inline(output, condition, bound);
        if self.is_exact(condition) {
            output
                .all_of
                .push(json!({ "if": translated, "then": then, "else": otherwise }));
            return;
        }
        if bound == Bound::Upper {
            // A branch applies only where the condition's result is sure.
            let sure = self.shared(output, condition, Bound::Lower);
            output.all_of.push(json!({ "if": sure, "then": then }));
            output
                .all_of
                .push(json!({ "if": translated, "else": otherwise }));
        }
        output.all_of.push(bound.of_unknown());
    }

    fn add_properties(
        &mut self,
        output: &mut Output<'a>,
        keyword: &str,
        value: Value<'a>,
    ) -> Result<(), Flaw> {
        if !is_map(value) {
            return Err(NOT_AN_OBJECT);
        }
        let mut properties = Map::new();
        for (name, part) in value.members() {
            if keyword == "properties" || is_ecma_pattern(&name) {
                properties.insert(name.into_owned(), self.inline(output, part, output.bound));
            } else {
                self.skip(output.source, part, FOREIGN_PATTERN);
                output.all_of.push(output.bound.of_unknown());
            }
        }
        output.set(keyword, properties);
        Ok(())
    }

    /// Whether it is unknown which members `source` declares, and so which are additional.
    fn has_skipped_properties(&self, source: Value<'a>) -> bool {
        let mut keywords = self.dialect.keywords(source);
        keywords.any(|(keyword, value)| match &*keyword {
            "properties" => !is_map(value),
            "patternProperties" => {
                !is_map(value) || value.members().any(|(name, _)| !is_ecma_pattern(&name))
            }
            _ => false,
        })
    }

    fn add_dependencies(&mut self, output: &mut Output<'a>, value: Value<'a>) -> Result<(), Flaw> {
        if !is_map(value) {
            return Err(NOT_AN_OBJECT);
        }
        for (name, part) in value.members() {
            let translated = match assertion::names(part) {
                Some(names) => json!({ "required": names }),
                None => self.inline(output, part, output.bound),
            };
            output
                .all_of
                .push(json!({ "dependentSchemas": { name: translated } }));
        }
        Ok(())
    }

    fn add_items(&mut self, output: &mut Output<'a>, value: Value<'a>) -> Result<(), Flaw> {
        let mut keywords = self.dialect.keywords(output.source);
        let prefix = keywords.find(|(keyword, _)| keyword == "prefixItems");
        if value.kind() != Kind::Array {
            if prefix.is_some_and(|(_, list)| list.elements().next().is_none()) {
                return Err(DEPENDS_ON_SKIPPED);
            }
            output.set("items", self.inline(output, value, output.bound));
            return Ok(());
        }
        // Before draft 2020-12, a list under `items` describes a tuple.
        let rest = match output.source.get("additionalItems") {
            Some(rest) if rest.kind() != Kind::Null => {
                Some(self.inline(output, rest, output.bound))
            }
            _ => None,
        };
        let mut tuple = Map::from_iter([("prefixItems".into(), self.list(output, value)?.into())]);
        tuple.extend(rest.map(|rest| ("items".into(), rest)));
        output.all_of.push(tuple.into());
        Ok(())
    }

    /// Makes optional each required member that a caller cannot or should not send.
    fn relax_required(&mut self, output: &mut Output<'a>) {
        let source = output.source;
        let Some(required) = source.get("required") else {
            return;
        };
        let is_closed = output.keywords.get("additionalProperties") == Some(&json!(false))
            && !output.keywords.contains_key("patternProperties");
        for part in required.elements() {
            let Some(name) = part.text() else { continue };
            match source.at(&["properties", &name]) {
                // In OpenAPI, such a member is required only in responses.
                Some(member) if member.get("readOnly").map(Value::raw) == Some("true") => {
                    self.inexact.insert(id(source));
                }
                None if is_closed => self.skip(source, part, "names a member that is forbidden"),
                _ => continue,
            }
            if output.bound == Bound::Lower {
                continue;
            }
            if let Some(Tree::Array(names)) = output.keywords.get_mut("required") {
                names.retain(|other| *other != *name);
            }
            output.admit(&name);
        }
    }

    /// Lets a closed object have the members that the rest of its schema asks for. The first pass
    /// finds them, and the second admits them.
    fn relax_closed(&mut self, output: &mut Output<'a>) {
        for (part, names) in closed::conflicts(self.schema, self.dialect, output.source) {
            let keyword = part.get("additionalProperties").unwrap_or(part);
            self.skip(part, keyword, "forbids a member that another part requires");
            self.admitted.entry(id(part)).or_default().extend(names);
        }
        if output.bound == Bound::Upper
            && let Some(names) = self.admitted.get(&id(output.source))
        {
            for name in names {
                output.admit(name);
            }
        }
    }
}

/// PHP writes an empty map as `[]`.
fn is_map(value: Value<'_>) -> bool {
    value.kind() == Kind::Object
        || (value.kind() == Kind::Array && value.elements().next().is_none())
}
