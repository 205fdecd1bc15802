//! The two versions of a server that are pinned during an upgrade.

use foldhash::HashSet;

use super::{Definition, Pin, Pins, Section};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Version {
    Present,
    Next,
}

impl Version {
    pub const ALL: [Self; 2] = [Self::Present, Self::Next];

    pub fn name(self) -> &'static str {
        match self {
            Self::Present => "present",
            Self::Next => "next",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Present => Self::Next,
            Self::Next => Self::Present,
        }
    }
}

/// What a running server says of itself.
#[derive(Default)]
pub struct Listed<'a> {
    pub instructions: Option<&'a str>,
    /// The section, name and JSON of each definition.
    pub entries: Vec<(Section, &'a str, &'a str)>,
}

impl Pins {
    pub fn version(&self, version: Version) -> Option<&Self> {
        match version {
            Version::Present => Some(self),
            Version::Next => self.next.as_deref(),
        }
    }

    /// The present version, and then the next if there is one.
    pub fn versions(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.next.as_deref())
    }

    /// What is pinned under a name, in either version.
    pub fn get(&self, section: Section, name: &str) -> Option<Pin<'_>> {
        let present = self.section(section).get(name);
        let next = self.next.as_ref();
        Pin::of(
            present,
            next.and_then(|next| next.section(section).get(name)),
        )
    }

    pub fn contains(&self, section: Section, name: &str) -> bool {
        self.get(section, name).is_some()
    }

    /// The names in either version, each once.
    pub fn names(&self, section: Section) -> impl Iterator<Item = &str> + Clone {
        let present = self.section(section);
        let next = self
            .next
            .iter()
            .flat_map(move |next| next.section(section).keys());
        let added = next.filter(move |name| !present.contains_key(*name));
        present.keys().chain(added).map(String::as_str)
    }

    pub fn is_withheld(&self, section: Section, name: &str) -> bool {
        !self.withheld.is_empty() && self.withheld.contains(&(section, name.to_owned()))
    }

    /// The version that is most like `listed`. If both are equally so, it is the present one.
    pub fn closest_version(&self, listed: &Listed<'_>) -> Version {
        match &self.next {
            Some(next) if next.distance(listed) < self.distance(listed) => Version::Next,
            _ => Version::Present,
        }
    }

    /// How much this version alone differs from `listed`. It is 0 if they are the same.
    pub fn distance(&self, listed: &Listed<'_>) -> usize {
        let mut distance = 0;
        if self.instructions.as_deref() != listed.instructions {
            distance += Definition::MAX_DISTANCE;
        }
        let mut seen = HashSet::default();
        for &(section, name, json) in &listed.entries {
            seen.insert((section, name));
            distance += match self.section(section).get(name) {
                Some(pinned) => pinned.distance(json),
                None => Definition::MAX_DISTANCE,
            };
        }
        for section in Section::ALL {
            for name in self.section(section).keys() {
                let is_expected = !self.unlisted.contains(&(section, name.clone()));
                if is_expected && !seen.contains(&(section, name.as_str())) {
                    distance += Definition::MAX_DISTANCE;
                }
            }
        }
        distance
    }
}
