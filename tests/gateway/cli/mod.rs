//! Commands that belong to no other suite, and what all commands have in common.

mod add;
mod check;
mod client;
mod closed_pipe;
mod demo;
mod endpoints;
mod init_and_token;
mod status;
mod variables;
