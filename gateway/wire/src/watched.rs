//! The keys of a server's message that the gateway acts on. Each is listed here alone: the skimmer
//! looks for them, the check for look-alike keys guards them, and the proxy edits under them.

macro_rules! watched_keys {
    ($(#[$about:meta])* $name:ident {
        $($(#[$group_about:meta])* $group:ident { $($variant:ident = $key:literal,)* })*
    }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($($variant,)*)*
        }

        impl $name {
            pub(crate) const NAMES: &[&str] = &[$($($key,)*)*];

            pub fn parse(key: &str) -> Option<Self> {
                match key {
                    $($($key => Some(Self::$variant),)*)*
                    _ => None,
                }
            }

            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$variant => $key,)*)*
                }
            }
        }

        $($(#[$group_about])* pub(crate) const $group: &[&str] = &[$($key),*];)*
    };
}

watched_keys! {
    /// A member of a `result`.
    ResultKey {
        /// The lists, of which a caller sees only a part. A skill has a list of its files.
        LISTS {
            Tools = "tools",
            Prompts = "prompts",
            Resources = "resources",
            ResourceTemplates = "resourceTemplates",
            Tasks = "tasks",
            Skills = "skills",
            Skill = "skill",
        }
        /// The other members that may need an edit.
        RESULT_DETAILS {
            Task = "task",
            TaskId = "taskId",
            CacheScope = "cacheScope",
            RequestState = "requestState",
            InputRequests = "inputRequests",
        }
        /// The members that are read only in a message that is parsed for another reason.
        RESULT_CONTEXT {
            Instructions = "instructions",
            TtlMs = "ttlMs",
            ResultType = "resultType",
            Meta = "_meta",
        }
    }
}

watched_keys! {
    /// A member of a notification's `params`.
    ParamsKey {
        /// The members that may need an edit.
        PARAMS_DETAILS {
            Uri = "uri",
            TaskId = "taskId",
            InputRequests = "inputRequests",
            Notifications = "notifications",
        }
    }
}
