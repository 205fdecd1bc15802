//! Commands that belong to no other suite, and what all commands have in common.

mod check;
mod closed_pipe;
mod demo;
mod endpoints;
mod init_and_token;
