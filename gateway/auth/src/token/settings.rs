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

/// Identities are large, and one whose signature is known is soon made again. So the identities of
/// signed tokens get at most this, and the rest of `token_cache` remembers many more tokens.
const MAX_SIGNED_IDENTITY_BYTES: u64 = 10 << 20;
/// An estimate of the memory for one known signature, with the cache's own share.
const SIGNATURE_BYTES: u64 = 128;
/// A minted token is about this long, however short the caller's token is.
const MINTED_TOKEN_BYTES: u64 = 600;

/// The size of one cache whose entries are weighed in bytes.
#[derive(Clone, Copy)]
pub struct CacheSize {
    pub bytes: u64,
    /// How many of the largest entries fit. A sharded cache is sized by this, since each shard must
    /// have room for one.
    pub largest_entries: usize,
}

impl CacheSize {
    fn new(bytes: u64, largest_entry: u64) -> Self {
        Self {
            bytes,
            largest_entries: (bytes / largest_entry) as usize + 1,
        }
    }
}

impl TokenLimits {
    /// An estimate of the memory for one identity: the token's text, and its claims with their index.
    pub(super) fn identity_footprint(token_size: usize) -> u64 {
        (token_size as u64).saturating_mul(3) / 2 + 1000
    }

    /// An estimate of the memory that a backend keeps for one token, most of which is a credential.
    pub fn credential_footprint(token_size: usize) -> u64 {
        (token_size as u64)
            .max(MINTED_TOKEN_BYTES)
            .saturating_add(400)
    }

    /// An introspected token has no signature to remember, so its identity gets more room.
    pub(super) fn for_identities(self, is_introspected: bool) -> CacheSize {
        let bytes = if is_introspected {
            self.token_cache as u64 / 2
        } else {
            self.signed_identity_bytes()
        };
        CacheSize::new(bytes, Self::identity_footprint(self.token_size))
    }

    /// A signature takes a ninth of what it and its credential need together.
    pub(super) fn max_signatures(self) -> usize {
        (self.bytes_beside_identities() / 9 / SIGNATURE_BYTES) as usize
    }

    pub fn for_credentials(self) -> CacheSize {
        let bytes = self.bytes_beside_identities() / 9 * 8;
        CacheSize::new(bytes, Self::credential_footprint(self.token_size))
    }

    fn signed_identity_bytes(self) -> u64 {
        (self.token_cache as u64 / 2).min(MAX_SIGNED_IDENTITY_BYTES)
    }

    fn bytes_beside_identities(self) -> u64 {
        self.token_cache as u64 - self.signed_identity_bytes()
    }
}
