//! The page of blocks.

use askama::Template;
use mcp_pep_state::blocks::{Block, Blocked, SubjectKind};
use serde_json::json;

use crate::browser::form::Form;
use crate::browser::layout::{Site, Tab};
use crate::browser::markup::{escaped, person, relative_time};
use crate::browser::response::PageResult;
use crate::operator::{NameMatch, Operator};

#[derive(Template)]
#[template(path = "blocks.html")]
struct Page<'a> {
    site: &'a Site,
    /// The blocks, each with its subject as JSON for the form that removes it.
    blocks: Vec<(&'a Block, String)>,
    /// What the form starts with.
    prefilled: Blocked,
    /// The issuers that the form offers. It offers none where there is no choice to make.
    issuers: Vec<&'a str>,
    /// The block that was just made, and whether anyone is known by its name.
    added: Option<(Blocked, NameMatch)>,
    lifted: Option<Blocked>,
    is_admin: bool,
}

pub(in crate::browser) async fn blocks(
    operator: &Operator,
    site: &Site,
    query: &Form,
) -> PageResult {
    let mut blocks = operator.blocks().await?;
    blocks.sort_by(|left, right| right.time.cmp(&left.time));
    // Anyone can write a link, so the page reports only what is true of the list.
    let is_blocked = |who: &Blocked| blocks.iter().any(|block| block.who == *who);
    let lifted = query.json("lifted").ok().filter(|who| !is_blocked(who));
    let mut added = None;
    if let Some(who) = query.json("added").ok().filter(is_blocked) {
        let name_match = operator.find_name(&who).await;
        added = Some((who, name_match));
    }

    let prefilled = prefilled(query);
    let mut issuers = operator.issuer_names();
    match prefilled.issuer.as_deref() {
        // Dropping an unknown issuer would widen the block. This way, the form is refused.
        Some(issuer) if !issuers.contains(&issuer) => issuers.push(query.text("issuer")),
        None if issuers.len() == 1 => issuers.clear(),
        _ => {}
    }
    let with_subject = |block| (block, subject_json(block));
    let page = Page {
        site,
        blocks: blocks.iter().map(with_subject).collect(),
        prefilled,
        issuers,
        added,
        lifted,
        is_admin: operator.is_admin(),
    };
    Ok(site.tab(Tab::BLOCKS, &page))
}

fn prefilled(query: &Form) -> Blocked {
    let (kind, name) = match query.get("user") {
        Some(user) => (SubjectKind::User, user),
        None => (SubjectKind::Agent, query.text("agent")),
    };
    let issuer = query.get("issuer").filter(|issuer| !issuer.is_empty());
    Blocked {
        kind,
        name: name.to_owned(),
        issuer: issuer.map(str::to_owned),
    }
}

fn subject_json(block: &Block) -> String {
    json!(block.who).to_string()
}
