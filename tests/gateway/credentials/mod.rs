//! What the gateway sends an upstream in place of the caller's token, and the keys behind it.

mod audit_key;
mod keys_file;
mod minted_tokens;
mod secrets;
mod shared;
mod signing_keys;
mod token_exchange;
