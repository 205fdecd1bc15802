//! The revisions of the protocol.

/// The version of a request that states none.
pub const DEFAULT_VERSION: &str = "2025-03-26";
pub const KNOWN_VERSIONS: [&str; 5] = [
    "2024-11-05",
    DEFAULT_VERSION,
    "2025-06-18",
    LAST_WITH_SESSIONS,
    FIRST_STATELESS,
];
pub const LAST_WITH_SESSIONS: &str = "2025-11-25";
pub const FIRST_STATELESS: &str = "2026-07-28";

/// Whether this version has no sessions. Versions are dates, so they sort as text.
pub fn is_stateless(version: &str) -> bool {
    version >= FIRST_STATELESS
}
