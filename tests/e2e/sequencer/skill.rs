//! The skill for OpenClaw.

use super::desk::*;
use crate::support::*;

const SKILL: &str = include_str!("../../../skills/stepwell/SKILL.md");

#[test]
fn the_front_matter_keeps_to_the_specification_and_pins_this_version() {
    let (front, _) = SKILL.strip_prefix("---\n").unwrap().split_once("\n---\n").unwrap();
    let (fields, metadata) = front.split_once("\nmetadata:\n").unwrap();
    let fields: Vec<_> = fields.lines().map(|line| line.split_once(": ").unwrap()).collect();
    let [("name", "stepwell"), ("description", description), ("license", _), ("compatibility", needs)] =
        fields[..]
    else {
        panic!("unexpected fields: {fields:?}")
    };
    assert!(description.len() <= 1024 && needs.len() <= 500);
    assert!(fields.iter().all(|(_, plain)| !plain.contains(": ") && !plain.contains(" #")));
    assert!(
        metadata.lines().all(|line| line.split_once(": ").is_some_and(|(_, text)| text.starts_with('"')))
    );
    let version = Scene::empty().exits(0, "--version").stdout;
    assert!(metadata.contains(version.trim_end()) && needs.contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_skills_plan_runs() {
    let (example, _) = SKILL.split_once("```json\n").unwrap().1.split_once("```").unwrap();
    let d = Desk::new(serde_json::from_str(example).unwrap());
    d.write("changes.md", "");
    d.check();
    assert_eq!((d.prompts().len(), &d.state()["status"]), (2, &json!("DONE")));
}
