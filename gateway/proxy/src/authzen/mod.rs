//! Asking outside decision points, by the Access Evaluation API of OpenID AuthZEN 1.0.

mod request;
mod response;

use http::header::{ACCEPT, CONTENT_TYPE};
use mcp_pep_audit::record::{AuthorizerAnswer, Text};
use mcp_pep_policy::{Answer, ExternalCheck, Question};
use tokio::time::{Instant, timeout_at};

use crate::runtime::RequestContext;
use crate::settings::Authorizer;
use response::Reply;

pub(crate) use request::{Action, Evaluation};

/// The questions about one call or one result, and the replies so far.
pub(crate) struct Consultation<'a> {
    request: &'a RequestContext,
    evaluation: Evaluation<'a>,
    replies: Vec<(Question, Reply)>,
}

impl<'a> Consultation<'a> {
    pub(crate) fn new(request: &'a RequestContext, evaluation: Evaluation<'a>) -> Self {
        Self {
            request,
            evaluation,
            replies: Vec::new(),
        }
    }

    /// Asks each question in turn, until one is not allowed. What was asked before is not asked again.
    /// An authorizer that has not answered by `give_up_at` is unavailable, whatever its own timeout.
    pub(crate) async fn first_not_allowed<'q>(
        &mut self,
        questions: &'q [Question],
        give_up_at: Option<Instant>,
    ) -> Option<(&'q ExternalCheck, Answer)> {
        for question in questions {
            let answer = self.answer_to(question, give_up_at).await;
            if answer != Answer::Allow {
                return Some((&question.check, answer));
            }
        }
        None
    }

    /// The last reply of each authorizer, which is the one that decided.
    pub(crate) fn records(&self) -> Vec<AuthorizerAnswer> {
        let mut records = Vec::<AuthorizerAnswer>::new();
        for (question, reply) in &self.replies {
            let name = &question.check.authorizer;
            records.retain(|record| record.name != name);
            records.push(AuthorizerAnswer {
                name: Text::from(name),
                answer: Text::const_new(reply.answer.name()),
                reason: reply.reason.as_ref().map(Text::from),
            });
        }
        records
    }

    async fn answer_to(&mut self, question: &Question, give_up_at: Option<Instant>) -> Answer {
        let mut replies = self.replies.iter();
        if let Some((_, reply)) = replies.find(|(asked, _)| asked.is_same_as(question)) {
            return reply.answer;
        }
        let name = &question.check.authorizer;
        let started = Instant::now();
        let outcome = match give_up_at {
            Some(instant) => timeout_at(instant, self.ask(question))
                .await
                .unwrap_or_else(|_| Err("the call's time ran out before it answered".to_owned())),
            None => self.ask(question).await,
        };
        let reply = outcome.unwrap_or_else(|cause| {
            tracing::warn!(
                authorizer = name,
                cause,
                "an authorizer gave no usable answer"
            );
            Reply::unavailable(cause)
        });
        let answer = reply.answer;
        self.request
            .services()
            .metrics
            .authorizer_answer(name, answer, started.elapsed());
        self.replies.push((question.clone(), reply));
        answer
    }

    /// The error is the cause, for the log and the trail.
    async fn ask(&self, question: &Question) -> Result<Reply, String> {
        let settings = &self.request.backend().settings;
        let mut defined = settings.authorizers.iter();
        let authorizer: &Authorizer = defined
            .find(|authorizer| authorizer.name == question.check.authorizer)
            .ok_or("it is not defined")?;
        let body = self
            .evaluation
            .to_json(question, &settings.name, &authorizer.context);
        let sending = authorizer.client.send(|client| {
            client
                .post(authorizer.url.clone())
                .timeout(authorizer.timeout)
                .headers(authorizer.headers.clone())
                .header(CONTENT_TYPE, "application/json")
                .header(ACCEPT, "application/json")
                .header("x-request-id", self.request.call_id.as_str())
                .body(body)
        });
        let (status, body) = sending.await?;
        Reply::read(status, &body)
    }
}
