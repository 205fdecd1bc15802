//! Asking authorizers whether a result may be released.

use mcp_pep_policy::{Answer, CallSummary, Judgement, Withheld, final_result};
use mcp_pep_wire::json::Value;

use super::message::Judge;
use crate::authzen::{Action, Consultation, Evaluation};
use crate::recorder::ResultReport;
use crate::refusal::Refusal;

impl Judge {
    /// Returns `judgement` if its authorizers permit the result in `message`, and else one that
    /// withholds it. Fails if one of them gives no usable answer.
    pub(super) async fn consult_authorizers(
        &self,
        judgement: Judgement,
        call: &CallSummary,
        message: Value<'_>,
        report: &mut ResultReport,
    ) -> Result<Judgement, Refusal> {
        let evaluation = Evaluation {
            context: self.policy_context(),
            action: Action::Release(final_result(message).map_or("null", Value::raw)),
            target: Some(call.target()),
            arguments: call.arguments_json(),
        };
        let mut consultation = Consultation::new(&self.context, evaluation);
        let refused = consultation
            .first_not_allowed(&judgement.questions, None)
            .await;
        report.authorizers = consultation.records();
        match refused {
            None => Ok(judgement),
            Some((check, Answer::Deny)) => {
                Ok(Judgement::withholding(Withheld::by_authorizer(check)))
            }
            Some((check, _)) => Err(Refusal::AuthorizerUnavailable {
                rule: check.rule.clone(),
                sent: true,
            }),
        }
    }
}
