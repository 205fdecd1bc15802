//! Making and comparing the random values of sessions and sign-ins.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use mcp_pep_common::encoding::{base64, sha256};

use crate::error::ConsoleError;

pub(crate) fn new_secret() -> Result<String, ConsoleError> {
    let mut bytes = [0; 32];
    if aws_lc_rs::rand::fill(&mut bytes).is_err() {
        return Err(ConsoleError::unavailable("has no random numbers"));
    }
    Ok(base64(bytes))
}

pub(crate) fn constant_time_eq(secret: &str, offered: &str) -> bool {
    verify_slices_are_equal(secret.as_bytes(), offered.as_bytes()).is_ok()
}

/// The S256 challenge of a PKCE verifier (RFC 7636).
pub(crate) fn code_challenge(verifier: &str) -> String {
    base64(sha256(verifier))
}
