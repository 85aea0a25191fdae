//! Writing steps: scripts, projects, their cases, the tutorials and the examples.

mod cases;
mod examples;
mod javascript;
mod projects;
mod python;
mod scripts;
mod tutorials;
mod workshop;
