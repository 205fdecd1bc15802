//! The keys that a mapping may have. The loaders and the editors' schemas read the same tables.

#[derive(Clone, Copy)]
pub struct Table {
    pub name: &'static str,
    pub keys: &'static [Key],
}

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    /// What an editor shows on hover.
    pub about: &'static str,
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

impl Table {
    pub fn names(&self) -> Vec<&'static str> {
        self.keys.iter().map(|key| key.name).collect()
    }
}

/// Declares [`Table`]s, with one `name: shape, "about";` or `name (required): ...` for each key.
#[macro_export]
macro_rules! keys {
    (@is required) => { true };
    (@is) => { false };
    ($($visible:vis $table:ident { $($name:ident $(($required:ident))?: $shape:expr, $about:expr;)* })*) => {$(
        $visible static $table: $crate::yaml::Table = {
            use $crate::yaml::{Key, Shape::*, Table};
            Table {
                name: stringify!($table),
                keys: &[$(Key {
                    name: stringify!($name),
                    about: $about,
                    shape: $shape,
                    required: $crate::keys!(@is $($required)?),
                }),*],
            }
        };
    )*};
}
