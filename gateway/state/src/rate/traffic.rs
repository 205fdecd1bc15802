//! How each kind of message counts against a rate limit.

use mcp_pep_wire::Method;

/// How a message counts against a rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// The message asks the server for work or data.
    Call,
    /// The message opens, keeps alive or closes a session, or polls a task. Each method has its own
    /// bucket for each caller, so that spent calls break no handshake, and pings spend no calls.
    Control,
    /// The message follows up on a request that is under way.
    Reply,
}

impl Traffic {
    /// Classifies a message by its method. `None` stands for a GET or a DELETE.
    pub fn of(method: Option<Method>) -> Self {
        let Some(method) = method else {
            return Self::Control;
        };
        match method {
            Method::CallTool
            | Method::GetPrompt
            | Method::ReadResource
            | Method::Complete
            | Method::Subscribe
            | Method::Listen
            | Method::Extension
            | Method::ListTools
            | Method::ListPrompts
            | Method::ListResources
            | Method::ListTemplates
            | Method::ListSkills
            | Method::GetSkill
            | Method::ReadDirectory
            | Method::ListTasks => Self::Call,
            Method::Initialize
            | Method::Initialized
            | Method::Discover
            | Method::Ping
            | Method::SetLogLevel
            | Method::Unsubscribe
            | Method::RootsChanged
            | Method::GetTask
            | Method::CancelTask
            | Method::UpdateTask
            | Method::TaskResult => Self::Control,
            Method::Reply | Method::Cancelled | Method::Progress | Method::TaskStatus => {
                Self::Reply
            }
        }
    }
}
