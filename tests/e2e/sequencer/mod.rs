//! `stepwell check`, with a shell script for an agent.

mod copies;
mod desk;
mod doubts;
mod edits;
mod file;
mod governance;
mod heartbeats;
mod setup;
mod skill;
mod steps;
