//! The real binary with real guests, against loopback servers that record what they receive.

mod support;

mod cli;
mod crashes;
mod effects;
mod examples;
mod home;
mod keys;
mod leases;
mod limits;
mod modules;
mod network;
mod plans;
mod policy;
mod registry;
mod replay;
mod reruns;
mod sandbox;
mod stopping;
