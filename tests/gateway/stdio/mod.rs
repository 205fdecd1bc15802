//! Servers behind `command:`, and `withhold:`.

mod callers;
mod confinement;
mod demo;
mod endings;
mod example;
mod launch;
mod messages;
mod open_files;
mod scripted_server;
mod supply;
mod withhold;
