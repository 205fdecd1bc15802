//! An endpoint of several servers, and the names under which it shows their tools and prompts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;

use super::EndpointSettings;

/// This stands between a member's prefix and its own name for a tool or prompt.
pub const PREFIX_SEPARATOR: &str = "__";

#[derive(Clone)]
pub struct AggregateSettings {
    pub endpoint: EndpointSettings,
    pub members: Vec<MemberSettings>,
    /// How long a list waits for each member.
    pub list_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemberSettings {
    pub server: String,
    /// This is empty for a member whose names are shown as they are.
    pub prefix: String,
    /// For some of the server's own names, the whole name that is shown instead.
    pub aliases: BTreeMap<String, String>,
}

impl MemberSettings {
    /// The name that clients see for one of the server's tools or prompts.
    pub fn shown_name<'a>(&'a self, own_name: &'a str) -> Cow<'a, str> {
        match self.aliases.get(own_name) {
            Some(alias) => alias.into(),
            None if self.prefix.is_empty() => own_name.into(),
            None => [&self.prefix, PREFIX_SEPARATOR, own_name].concat().into(),
        }
    }
}

/// Leads from a shown name back to its member. A member is known by its position in the settings.
pub struct Naming {
    by_alias: HashMap<String, (usize, String)>,
    by_prefix: HashMap<String, usize>,
    unprefixed: Vec<usize>,
}

/// Whose a shown name is.
#[derive(Debug, PartialEq, Eq)]
pub enum NameOwner<'a> {
    /// This member has the name by its prefix or by an alias, and calls it `own_name`.
    Member { position: usize, own_name: &'a str },
    /// The name can only be that of one of these members, which have no prefix.
    Unprefixed(&'a [usize]),
}

impl Naming {
    pub fn new<'a>(members: impl IntoIterator<Item = &'a MemberSettings>) -> Self {
        let mut naming = Self {
            by_alias: HashMap::default(),
            by_prefix: HashMap::default(),
            unprefixed: Vec::new(),
        };
        for (position, member) in members.into_iter().enumerate() {
            for (own_name, alias) in &member.aliases {
                let owner = (position, own_name.clone());
                naming.by_alias.insert(alias.clone(), owner);
            }
            if member.prefix.is_empty() {
                naming.unprefixed.push(position);
            } else {
                naming.by_prefix.insert(member.prefix.clone(), position);
            }
        }
        naming
    }

    /// An alias comes before a prefix, and a prefix before the members that have none. So no server
    /// can take a name from another by what it lists.
    pub fn owner_of<'a>(&'a self, shown_name: &'a str) -> NameOwner<'a> {
        if let Some((position, own_name)) = self.by_alias.get(shown_name) {
            return NameOwner::Member {
                position: *position,
                own_name,
            };
        }
        if let Some((prefix, own_name)) = shown_name.split_once(PREFIX_SEPARATOR)
            && let Some(&position) = self.by_prefix.get(prefix)
        {
            return NameOwner::Member { position, own_name };
        }
        NameOwner::Unprefixed(&self.unprefixed)
    }

    /// Whether two members could list one name.
    pub(crate) fn has_several_unprefixed(&self) -> bool {
        self.unprefixed.len() > 1
    }
}
