//! The methods of MCP.

use crate::case::fold;

macro_rules! methods {
    ($($variant:ident $name:literal,)*) => {
        /// What a client may send, in any version of the protocol.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Method {
            $($variant,)*
            /// A method that neither MCP nor its Tasks and Skills extensions define.
            Extension,
            /// A legacy client's answer to a request of the server.
            Reply,
        }

        impl Method {
            pub fn named(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Extension,
                }
            }

            /// The method's name for a metric's label. All extensions share one, to bound the
            /// labels.
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Extension => "extension",
                    Self::Reply => "reply",
                }
            }
        }
    };
}

methods! {
    CallTool "tools/call",
    GetPrompt "prompts/get",
    ReadResource "resources/read",
    ListTools "tools/list",
    ListPrompts "prompts/list",
    ListResources "resources/list",
    ListTemplates "resources/templates/list",
    ListSkills "skills/list",
    GetSkill "skills/get",
    ReadDirectory "resources/directory/read",
    Subscribe "resources/subscribe",
    Unsubscribe "resources/unsubscribe",
    Listen "subscriptions/listen",
    Complete "completion/complete",
    Initialize "initialize",
    Discover "server/discover",
    Ping "ping",
    SetLogLevel "logging/setLevel",
    GetTask "tasks/get",
    CancelTask "tasks/cancel",
    UpdateTask "tasks/update",
    TaskResult "tasks/result",
    ListTasks "tasks/list",
    Initialized "notifications/initialized",
    RootsChanged "notifications/roots/list_changed",
    Cancelled "notifications/cancelled",
    Progress "notifications/progress",
    TaskStatus "notifications/tasks/status",
}

impl Method {
    pub fn is_notification(self) -> bool {
        matches!(
            self,
            Self::Initialized
                | Self::RootsChanged
                | Self::Cancelled
                | Self::Progress
                | Self::TaskStatus
        )
    }

    /// Whether this is a request from which a client learns which protocol a server speaks.
    pub fn is_handshake(self) -> bool {
        matches!(self, Self::Initialize | Self::Discover)
    }

    /// Whether this request names a resource or a task, and the stateless protocol has dropped it.
    pub fn has_legacy_subject(self) -> bool {
        matches!(self, Self::Subscribe | Self::Unsubscribe | Self::TaskResult)
    }

    pub fn is_list(self) -> bool {
        matches!(
            self,
            Self::ListTools
                | Self::ListPrompts
                | Self::ListResources
                | Self::ListTemplates
                | Self::ListTasks
                | Self::ListSkills
                | Self::ReadDirectory
        )
    }

    /// Whether the Skills extension defines this method.
    pub fn is_of_skills(self) -> bool {
        matches!(
            self,
            Self::ListSkills | Self::GetSkill | Self::ReadDirectory
        )
    }

    /// Whether `name` is MCP's own, or a spelling that a lenient server might take for one. No
    /// rule can grant such a name as an extension.
    pub fn is_reserved(name: &str) -> bool {
        const FAMILIES: [&str; 8] = [
            "tools",
            "prompts",
            "resources",
            "subscriptions",
            "completion",
            "tasks",
            "logging",
            "initialize",
        ];
        let name = fold(name);
        let first_word = name
            .split(|letter: char| !letter.is_alphanumeric())
            .find(|word| !word.is_empty());
        first_word.is_some_and(|word| FAMILIES.contains(&word))
            || Self::named(&name) != Self::Extension
    }
}
