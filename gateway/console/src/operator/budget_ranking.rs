//! Budgets' accounts, the fullest first.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_policy::Amount;
use mcp_pep_state::budget::{
    Account, AccountSource, ListedAccount, RankedAccount, RankingProgress,
};
use mcp_pep_state::store::Store;

use super::budgets::{budget_of, displayed_key};
use super::search_words::SearchWords;
use super::{BudgetView, Operator, PagePosition};
use crate::error::ConsoleError;
use crate::low_priority;
use crate::settings::ConsoleServices;

const PAGE_SIZE: usize = 50;
/// How long a page waits for a ranking to be complete, before it shows what has been read.
const WAIT: Duration = Duration::from_millis(400);

pub(crate) struct RankedPage {
    pub(crate) accounts: Vec<BudgetView>,
    pub(crate) position: PagePosition,
    /// How many accounts have been ranked, whatever the filter.
    pub(crate) ranked_count: usize,
    pub(crate) progress: RankingProgress,
}

impl Operator {
    pub(crate) async fn fullest_accounts(
        &self,
        words: &str,
        skipped: usize,
    ) -> Result<RankedPage, ConsoleError> {
        self.require_auditor()?;
        let pseudonym = |word: &str| Some(Account::pseudonym(self.keys(), word));
        let words = SearchWords::with_spellings(words, pseudonym)?;
        let source = Accounts(self.services.clone());
        let ranking = self.console.ranking.get(source, WAIT).await?;
        let ranked_count = ranking.count();
        let progress = ranking.progress;

        let sorting = low_priority::run(move || {
            let sorted = ranking.sorted(|text| words.are_in(text));
            let start_of = |index: usize| Some(index.to_string());
            let position = PagePosition::new(skipped, PAGE_SIZE, sorted.len(), start_of);
            let on_page = sorted.into_iter().skip(skipped).take(PAGE_SIZE);
            let accounts: Vec<_> = on_page.filter_map(RankedAccount::listed).collect();
            (accounts, position)
        });
        let (accounts, position) = sorting.await.map_err(ConsoleError::no_thread)?;
        Ok(RankedPage {
            // The order may be a minute old, but the amounts are read now.
            accounts: self.budget_views(&accounts).await?,
            position,
            ranked_count,
            progress,
        })
    }
}

struct Accounts(Arc<ConsoleServices>);

impl AccountSource for Accounts {
    fn store(&self) -> &Store {
        &self.0.state.store
    }

    /// Leaves out an account whose budget has left the policy.
    fn rank(&self, listed: &ListedAccount, spent: Amount) -> Option<RankedAccount> {
        let account = &listed.account;
        let policy = self.0.policy_of(&account.server)?;
        let budget = budget_of(account, &policy)?;
        let mut key = displayed_key(listed, &policy);
        // Nearly every account has the same issuer, whose URL would match too many words.
        key.remove("issuer");
        let texts = [&account.server, &account.budget]
            .into_iter()
            .chain(key.values());
        let searched_text = SearchWords::haystack(texts);
        Some(RankedAccount::new(listed, spent, budget.max, searched_text))
    }
}
