//! The body of an Access Evaluation request. Its subject, action and resource are named as in the
//! working group's draft binding for MCP.

use mcp_pep_policy::{Context, Question, Target};
use mcp_pep_wire::json::ObjectWriter;

/// The action of a question about a result. It differs from the call's, so that a decision point which
/// knows only of calls refuses it.
const RELEASE_RESULT: &str = "release_result";

/// What all questions about one call, or about one result, have in common.
pub(crate) struct Evaluation<'a> {
    pub(crate) context: Context<'a>,
    pub(crate) action: Action<'a>,
    /// A subscription to several resources has none, and each of its questions has a URI.
    pub(crate) target: Option<Target<'a>>,
    /// The JSON that the policy judged.
    pub(crate) arguments: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub(crate) enum Action<'a> {
    /// A message with this method is to be sent.
    Send(&'a str),
    /// This JSON is to be released as a call's result.
    Release(&'a str),
}

impl Evaluation<'_> {
    /// `more_context` are members for `context`, from the configuration.
    pub(super) fn to_json(
        &self,
        question: &Question,
        server: &str,
        more_context: &[String],
    ) -> String {
        let action_name = match self.action {
            Action::Send(method) => method,
            Action::Release(_) => RELEASE_RESULT,
        };
        let mut action = ObjectWriter::default();
        action.text("name", action_name);
        let mut context = ObjectWriter::default();
        context
            .optional_text("agent", self.context.caller.agent.as_deref())
            .text("time", &format!("{:.0}", self.context.now));
        for member in more_context {
            context.extend(member);
        }
        let mut request = ObjectWriter::default();
        request
            .object("subject", self.subject())
            .object("action", action)
            .object("resource", self.resource(question, server))
            .object("context", context);
        request.finish()
    }

    fn subject(&self) -> ObjectWriter {
        let caller = self.context.caller;
        let mut properties = ObjectWriter::default();
        properties
            .text("issuer", &caller.issuer)
            .optional_text("client", caller.client.as_deref())
            .optional_text("workload", self.context.workload)
            .texts("delegation", &caller.delegation)
            .texts("scopes", &caller.scopes)
            .json("claims", caller.claims.root().raw());
        // A token that does not list its roles must not pass for one that has none.
        if let Some(roles) = &caller.roles {
            properties.texts("roles", roles);
        }
        let mut subject = ObjectWriter::default();
        subject
            .text("type", "identity")
            .text("id", &caller.user)
            .object("properties", properties);
        subject
    }

    fn resource(&self, question: &Question, server: &str) -> ObjectWriter {
        let mut resource = ObjectWriter::default();
        let mut properties = ObjectWriter::default();
        properties.text("server", server);
        if let Some(uri) = &question.uri {
            resource.text("type", "resource").text("id", uri);
            if let Some(variables) = &question.variables {
                properties.json("arguments", variables);
            }
        } else if let Some(target) = self.target {
            resource
                .text("type", target.kind().noun())
                .text("id", target.name());
            properties.json("arguments", self.arguments.unwrap_or("{}"));
        }
        if let Action::Release(result) = self.action {
            properties.json("result", result);
        }
        resource.object("properties", properties);
        resource
    }
}
