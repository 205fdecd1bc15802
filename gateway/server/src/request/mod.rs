//! The path of a request. No caller's message reaches an upstream except through [`pass`].

mod approval;
mod exchange;
mod front;
mod ids;
mod inbound;
mod judge;
mod obligations;
mod outbound;
mod outcome;
mod own;
mod reservation;
mod withhold;

use http::Response;
use mcp_pep_wire::json::{Depth, Document};

pub(crate) use exchange::Exchange;
pub(crate) use front::respond;
use inbound::Inbound;
use judge::Verdict;
pub(crate) use judge::may_read;
pub(crate) use obligations::ResponseObligations;
pub(crate) use outbound::{Outbound, SESSION_HEADER};
pub(crate) use outcome::Outcome;
pub(crate) use own::{Catalog, ClientSession, GATEWAY, UpstreamClient};

use crate::audit::Recorded;
use crate::body::Body;
use crate::credential::Credential;
use crate::refusal::Refusal;
use crate::relay::{self, ResponseFilter};

/// A call that has passed every check and is in the audit trail, or one of the gateway's [`own`].
/// Only this module can make one.
pub(crate) struct Cleared(Box<Outbound>);

impl Cleared {
    fn new(mut call: Box<Outbound>, _: Recorded, credential: Credential) -> Self {
        credential
            .0
            .map(|(name, value)| call.headers.insert(name, value));
        Self(call)
    }

    pub(crate) fn into_outbound(self) -> Box<Outbound> {
        self.0
    }
}

enum Passed {
    Relay(ResponseFilter, Response<crate::upstream::ResponseBody>),
    /// The gateway has the answer itself.
    Answered(Response<Body>),
}

async fn pass(exchange: &mut Exchange, request: &mut Inbound) -> Result<Passed, Refusal> {
    exchange.check_head(request)?;
    let identity = exchange.authenticate(request).await?;
    exchange.admit(&identity, request)?;

    let body = exchange.read_body(request).await?;
    let depth = Depth::whole(exchange.limits().json_depth);
    let document = body
        .as_deref()
        .map(|body| Document::parse(body, depth))
        .transpose()?;
    let root = document.as_ref().map(Document::root);
    let message = root.map(|root| exchange.read_message(root)).transpose()?;
    exchange.check_protocol(request, message.as_ref())?;
    exchange.account_memory(document.as_ref().map_or(0, Document::size))?;
    let mut draft = exchange.unseal(request, &identity, message.as_ref())?;

    let (rule, obligations) = match exchange
        .judge(&identity, &draft.call().headers, message.as_ref())
        .await?
    {
        Verdict::Forward { rule, obligations } => (rule, obligations),
        Verdict::Respond(result) => {
            return exchange.answer(Some(result)).await.map(Passed::Answered);
        }
    };
    if !exchange.withhold(root.zip(message.as_ref()), &mut draft)? {
        return exchange.answer(None).await.map(Passed::Answered);
    }
    exchange.keep_subscriptions(message.as_ref())?;
    let answers = exchange
        .replace_ids(&identity, message.as_ref(), &mut draft)
        .await?;
    let response_obligations = exchange
        .fulfil(&identity, message.as_ref(), obligations, &mut draft)
        .await?;
    let recorded = exchange.record_allowed(rule.as_deref()).await?;

    let credential = exchange.credential(&identity).await?;
    exchange.trace_upstream(&mut draft, root.zip(message.as_ref()));
    let mut filter = ResponseFilter::new(
        exchange,
        identity,
        draft.call(),
        message.as_ref(),
        response_obligations,
        answers,
    );
    let call = draft.finish(
        body.clone(),
        (!filter.is_open_ended()).then_some(exchange.deadline),
    );
    drop(message);
    drop(document);
    exchange.account_memory(body.as_ref().map_or(0, |body| body.len()))?;
    let answer = relay::forward(
        exchange,
        &mut filter,
        Cleared::new(call, recorded, credential),
    )
    .await?;
    Ok(Passed::Relay(filter, answer))
}

async fn serve(mut exchange: Box<Exchange>, request: &mut Inbound) -> Response<Body> {
    let refusal = match pass(&mut exchange, request).await {
        Ok(Passed::Relay(filter, answer)) => return relay::relay(exchange, filter, answer).await,
        Ok(Passed::Answered(response)) => return response,
        Err(refusal) => refusal,
    };
    let headers = &request.head.headers;
    exchange.describe(
        headers,
        None,
        mcp_pep_wire::mirror::stated_version(headers).unwrap_or(None),
    );
    Box::pin(exchange.refuse(refusal)).await
}
