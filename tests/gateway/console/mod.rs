//! The console in a browser, played by a plain HTTP client.

mod browser;
mod budgets;
mod decisions;
mod demo;
mod forms;
mod pages;
mod sessions;
mod sign_in;
