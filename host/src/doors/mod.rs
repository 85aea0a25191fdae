//! The ways in. Each translates a request for the library, and renders the answer.

// Each of these imports only from those below it.
pub mod cli;

mod server;

mod mcp;

mod door;

mod client;

mod ops;
