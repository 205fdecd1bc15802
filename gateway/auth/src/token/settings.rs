//! Which tokens an authenticator accepts, and how much memory they may take.

/// The tokens that one endpoint accepts.
#[derive(Clone, Debug, Default)]
pub struct TokenRequirements {
    /// The audiences, one of which a token's `aud` must name.
    pub audiences: Vec<String>,
    /// The OAuth clients whose tokens pass with no audience at all.
    pub clients: Vec<String>,
    /// Whether an OpenID Connect ID token may serve as an access token.
    pub accepts_id_tokens: bool,
    /// The prefix that the issuer puts before each scope.
    pub scope_prefix: String,
}

/// The limits on the size of one token and of the token cache, both in bytes.
#[derive(Clone, Copy, Debug)]
pub struct TokenLimits {
    pub token_size: usize,
    pub token_cache: usize,
}

impl TokenLimits {
    /// An estimate of the memory for one token: its text, its claims with their index, and the
    /// upstream credential that the gateway gets in return.
    pub fn footprint(token_size: usize) -> u64 {
        (token_size as u64).saturating_mul(3).saturating_add(1500)
    }

    /// How many tokens of the largest size fit the cache. A sharded cache is sized by this, since
    /// each shard must have room for one.
    pub fn largest_tokens(self) -> usize {
        (self.token_cache as u64 / Self::footprint(self.token_size)) as usize + 1
    }
}
