//! Who is calling: how the gateway validates a caller's token.

mod client_certificates;
mod delegation;
mod doc_examples;
mod dpop;
mod introspection;
mod issuer_keys;
mod jwt;
mod providers;
mod recipe;
mod rejection_causes;
mod resource_metadata;
mod workloads;
