//! The keys that a mapping may have. The loaders and the editors' schemas read the same tables.

#[derive(Clone, Copy)]
pub struct Table {
    pub name: &'static str,
    pub keys: &'static [Key],
}

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    /// What the key is for. [`Key::description`] adds the default.
    pub about: &'static str,
    /// The default, in YAML, as a user would write it.
    pub default: Option<&'static str>,
    pub shape: Shape,
    pub required: bool,
}

/// A value, as far as an editor can check it. The loader makes the final check.
#[derive(Clone, Copy)]
pub enum Shape {
    /// Any single value.
    Text,
    Flag,
    Number,
    Count,
    Duration,
    Size,
    Anything,
    Word(&'static [&'static str]),
    /// Text that matches a regular expression.
    Like(&'static str),
    List(&'static Shape),
    /// A mapping whose keys the author chooses.
    Named(&'static Shape),
    Map(&'static Table),
    /// A table's keys, and any others that match a regular expression.
    Open(&'static Table, &'static str, &'static Shape),
    Either(&'static [Shape]),
}

impl Key {
    /// What an editor shows on hover. The default replaces `{default}` in `about`, or else follows
    /// in a sentence of its own, where a list has no brackets.
    pub fn description(&self) -> String {
        match self.default {
            None => self.about.to_owned(),
            Some(default) if self.about.contains("{default}") => {
                self.about.replace("{default}", default)
            }
            Some(default) => format!(
                "{} Default {}.",
                self.about,
                default.trim_matches(['[', ']'])
            ),
        }
    }
}

impl Table {
    pub fn key(&self, name: &str) -> Option<&'static Key> {
        self.keys.iter().find(|key| key.name == name)
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.keys.iter().map(|key| key.name).collect()
    }
}

/// Declares [`Table`]s. Each key is one of:
///
/// - `name: shape, "about";`
/// - `name: shape = "default", "about";`
/// - `name (required): shape, "about";`
#[macro_export]
macro_rules! keys {
    (@is required) => { true };
    (@is) => { false };
    (@default $default:literal) => { Some($default) };
    (@default) => { None };
    ($($visible:vis $table:ident {$(
        $name:ident $(($required:ident))?:
            $($shape:ident)::+ $(($($arguments:tt)*))? $(= $default:literal)?, $about:expr;
    )*})*) => {$(
        $visible static $table: $crate::yaml::Table = {
            use $crate::yaml::{Key, Shape::*, Table};
            Table {
                name: stringify!($table),
                keys: &[$(Key {
                    name: stringify!($name),
                    about: $about,
                    shape: $($shape)::+ $(($($arguments)*))?,
                    default: $crate::keys!(@default $($default)?),
                    required: $crate::keys!(@is $($required)?),
                }),*],
            }
        };
    )*};
}
