//! The real binary with real guests, against loopback servers that record what they receive.

mod support;

mod authoring;
mod builtin;
mod ceilings;
mod cli;
mod conflicts;
mod crashes;
mod effects;
mod embedding;
mod examples;
mod files;
mod flow;
mod governance;
mod home;
mod keys;
mod leases;
mod limits;
mod modules;
mod network;
mod plans;
mod policy;
mod publication;
mod redaction;
mod registry;
mod replay;
mod reruns;
mod sandbox;
mod secrets;
mod sequencer;
mod stopping;
mod syncs;
mod tool_processes;
mod tools;
mod upkeep;
mod workspace;
