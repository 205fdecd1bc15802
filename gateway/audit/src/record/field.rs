//! How a record's fields are written as JSON members, and read back.

use std::sync::Arc;

use compact_str::CompactString;
use mcp_pep_wire::json::{Kind, ObjectWriter, Value, quoted};

/// The text in a record. Most of it is short enough to need no allocation.
pub type Text = CompactString;

/// A struct whose fields are the members of a JSON object. [`members!`] implements it.
pub trait Members: Default {
    /// The names of the fields.
    const KEYS: &'static [&'static str];

    /// Writes each field that applies as a member, in the order of declaration.
    fn write_members(&self, out: &mut ObjectWriter);

    /// Takes one member of a stored object. A member that the struct lacks is ignored.
    fn read_member(&mut self, key: &str, value: Value<'_>);

    /// Reads a stored object. A field keeps its default if its member is absent or of another type.
    fn from_object(object: Value<'_>) -> Self {
        let mut this = Self::default();
        for (key, value) in object.members() {
            this.read_member(&key, value);
        }
        this
    }

    fn to_json(&self) -> String {
        let mut out = ObjectWriter::default();
        self.write_members(&mut out);
        out.finish()
    }
}

/// A type that a record's field can have.
pub(super) trait Field: Sized {
    fn write(&self, name: &str, out: &mut ObjectWriter);

    /// Returns `None` for a value of another type.
    fn read(value: Value<'_>) -> Option<Self>;

    /// Takes the member `key` if it belongs to the field `name`.
    fn read_member(&mut self, name: &str, key: &str, value: Value<'_>) {
        if key == name
            && let Some(read) = Self::read(value)
        {
            *self = read;
        }
    }
}

/// Declares structs whose fields are written as members of the same names, in the same order.
macro_rules! members {
    ($($(#[$attribute:meta])* pub struct $name:ident {
        $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl $crate::record::Members for $name {
            const KEYS: &'static [&'static str] = &[$(stringify!($field)),*];

            fn write_members(&self, out: &mut mcp_pep_wire::json::ObjectWriter) {
                $($crate::record::field::Field::write(&self.$field, stringify!($field), out);)*
            }

            fn read_member(&mut self, key: &str, value: mcp_pep_wire::json::Value<'_>) {
                use $crate::record::field::Field;
                $(Field::read_member(&mut self.$field, stringify!($field), key, value);)*
            }
        }
    )*};
}

/// Declares an enum that is written as one of a fixed set of words.
macro_rules! string_enum {
    ($(#[$attribute:meta])* pub enum $name:ident {
        $($(#[$variant_attribute:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_attribute])* $variant,)*
        }

        impl $name {
            pub const NAMES: &[&str] = &[$($word),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl $crate::record::field::Field for $name {
            fn write(&self, name: &str, out: &mut mcp_pep_wire::json::ObjectWriter) {
                out.text(name, self.name());
            }

            fn read(value: mcp_pep_wire::json::Value<'_>) -> Option<Self> {
                match &*value.text()? {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

/// The key under which a field is stored. It compiles only if the struct has that field.
///
/// A reader uses this where it needs one member of very many lines, since
/// [`Members::from_object`] would copy all the others too.
#[macro_export]
macro_rules! key_of {
    ($record:ty, $field:ident) => {{
        const _: usize = std::mem::offset_of!($record, $field);
        stringify!($field)
    }};
}

pub(super) use {members, string_enum};

impl Field for Text {
    #[inline]
    fn write(&self, name: &str, out: &mut ObjectWriter) {
        out.text(name, self);
    }

    fn read(value: Value<'_>) -> Option<Self> {
        value.text().map(Self::from)
    }
}

impl Field for bool {
    fn write(&self, name: &str, out: &mut ObjectWriter) {
        out.flag(name, *self);
    }

    fn read(value: Value<'_>) -> Option<Self> {
        value.raw().parse().ok()
    }
}

impl Field for u64 {
    #[inline]
    fn write(&self, name: &str, out: &mut ObjectWriter) {
        out.number(name, *self);
    }

    fn read(value: Value<'_>) -> Option<Self> {
        value.raw().parse().ok()
    }
}

impl Field for i32 {
    fn write(&self, name: &str, out: &mut ObjectWriter) {
        out.number(name, *self);
    }

    fn read(value: Value<'_>) -> Option<Self> {
        value.raw().parse().ok()
    }
}

/// `None` is written as no member at all.
impl<T: Field> Field for Option<T> {
    #[inline]
    fn write(&self, name: &str, out: &mut ObjectWriter) {
        if let Some(value) = self {
            value.write(name, out);
        }
    }

    fn read(value: Value<'_>) -> Option<Self> {
        T::read(value).map(Some)
    }
}

impl<T: Members> Field for T {
    fn write(&self, name: &str, out: &mut ObjectWriter) {
        out.json(name, &self.to_json());
    }

    fn read(value: Value<'_>) -> Option<Self> {
        (value.kind() == Kind::Object).then(|| T::from_object(value))
    }
}

impl<T: Members> Members for Box<T> {
    const KEYS: &'static [&'static str] = T::KEYS;

    fn write_members(&self, out: &mut ObjectWriter) {
        T::write_members(self, out);
    }

    fn read_member(&mut self, key: &str, value: Value<'_>) {
        T::read_member(self, key, value);
    }
}

impl Field for Vec<Text> {
    fn write(&self, name: &str, out: &mut ObjectWriter) {
        out.texts(name, self);
    }

    fn read(value: Value<'_>) -> Option<Self> {
        value.elements().map(Text::read).collect()
    }
}

impl<T: Members> Field for Vec<T> {
    fn write(&self, name: &str, out: &mut ObjectWriter) {
        out.objects(name, self, T::write_members);
    }

    fn read(value: Value<'_>) -> Option<Self> {
        Some(value.elements().map(T::from_object).collect())
    }
}

/// An object whose keys are not fixed, such as each server's name with its policy's digest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pairs<T>(pub Vec<(Text, T)>);

impl<T: Field> Field for Pairs<T> {
    fn write(&self, name: &str, out: &mut ObjectWriter) {
        let mut object = ObjectWriter::default();
        for (key, value) in &self.0 {
            // A key may be a name from a policy, and the writer escapes no key.
            let quoted = quoted(key);
            let escaped = quoted.get(1..quoted.len() - 1).unwrap_or_default();
            value.write(escaped, &mut object);
        }
        out.object(name, object);
    }

    /// A member of another type is skipped, so that it cannot hide the others from the verifier.
    fn read(value: Value<'_>) -> Option<Self> {
        let mut pairs = Vec::new();
        for (key, member) in value.members() {
            if let Some(read) = T::read(member) {
                pairs.push((key.into(), read));
            }
        }
        Some(Self(pairs))
    }
}

/// Members that many records share, such as the caller's. They are written among the record's own
/// members, and not under the field's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flattened<T>(pub Option<Arc<T>>);

impl<T: Members + Clone> Field for Flattened<T> {
    fn write(&self, _: &str, out: &mut ObjectWriter) {
        if let Some(shared) = &self.0 {
            shared.write_members(out);
        }
    }

    fn read(value: Value<'_>) -> Option<Self> {
        Some(Self(Some(Arc::new(T::from_object(value)))))
    }

    fn read_member(&mut self, _: &str, key: &str, value: Value<'_>) {
        if T::KEYS.contains(&key) {
            Arc::make_mut(self.0.get_or_insert_default()).read_member(key, value);
        }
    }
}
