//! Making and comparing the random values of sessions and sign-ins.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use mcp_pep_common::encoding::base64;

use crate::error::ConsoleError;

pub(super) fn new_secret() -> Result<String, ConsoleError> {
    let mut bytes = [0; 32];
    if aws_lc_rs::rand::fill(&mut bytes).is_err() {
        return Err(ConsoleError::unavailable("has no random numbers"));
    }
    Ok(base64(bytes))
}

pub(super) fn constant_time_eq(secret: &str, offered: &str) -> bool {
    verify_slices_are_equal(secret.as_bytes(), offered.as_bytes()).is_ok()
}
