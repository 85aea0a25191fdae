//! `stepwell schema`.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

struct Schema(boon::Schemas, boon::SchemaIndex);

impl Schema {
    fn of(what: &str) -> Self {
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        compiler
            .add_resource("urn:schema", Scene::empty().exits(0, &format!("schema {what}")).json())
            .unwrap();
        let index = compiler.compile("urn:schema", &mut schemas).unwrap();
        Self(schemas, index)
    }

    fn check(&self, document: &Value) -> Result<(), String> {
        self.0.validate(document, self.1).map_err(|error| format!("{error:#}"))
    }
}

fn toml_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| {
        if path.is_dir() && !path.ends_with("target") { toml_files(&path) } else { vec![path] }
    };
    paths.flat_map(within).filter(|path| path.extension() == Some("toml".as_ref())).collect()
}

#[test]
fn every_example_plan_and_policy_is_valid() {
    let (plan, policy) = (Schema::of("plan"), Schema::of("policy"));
    let mut checked = [0, 0];
    for path in ["examples", "guest-examples"].iter().flat_map(|folder| toml_files(&root().join(folder))) {
        let document: Value = toml::from_str(&fs::read_to_string(&path).unwrap()).unwrap();
        let which =
            [document.get("steps").is_some(), path.ends_with("policy.toml")].iter().position(|is| *is);
        if let Some(which) = which {
            assert_eq!([&plan, &policy][which].check(&document), Ok(()), "{}", path.display());
            checked[which] += 1;
        }
    }
    assert!(checked[0] >= 5 && checked[1] >= 2, "{checked:?}");
}

#[test]
fn a_typo_is_not() {
    let (s, plan, policy) = (Scene::empty(), Schema::of("plan"), Schema::of("policy"));
    let good = json!({ "steps": [s.undoable("a").with("if", true).with("throttle", json!({ "name": "api", "rate": "1/s" }))] });
    assert_eq!(plan.check(&good), Ok(()));
    for path in [
        "dedline",
        "steps.0.foreach",
        "steps.0.undo.inptu",
        "steps.0.retry.attemps",
        "steps.0.grants.http.0.method",
        "steps.0.agent",
    ] {
        assert!(plan.check(&good.clone().with(path, 1)).is_err(), "{path}");
    }
    assert!(plan.check(&good.with("steps.0.grants.http.0.resend", "keyd")).is_err());
    let good: Value = toml::from_str(&s.allowance()).unwrap();
    assert_eq!(policy.check(&good), Ok(()));
    for path in ["alow", "allow.htp", "allow.dirs.0.writable"] {
        assert!(policy.check(&good.clone().with(path, true)).is_err(), "{path}");
    }
}
