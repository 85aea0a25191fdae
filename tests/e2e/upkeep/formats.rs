//! The homes in `tests/formats`, each as the binary of its format left it.

use super::*;

/// Later formats may show more, and nothing less.
fn has_all_of(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(name, value)| has_all_of(&now[name], value))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| has_all_of(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn each_stored_home_opens_whole_and_goes_on_in_either_database() {
    let archives: Vec<_> =
        root().join("tests/formats").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    let archives: Vec<_> = archives.iter().filter(|path| path.extension().is_some()).collect();
    assert!(
        archives.iter().any(|path| path.ends_with(format!("{}.tar.gz", stepwell::LEDGER_FORMAT))),
        "run tests/formats/make"
    );
    for (archive, moves) in archives.iter().flat_map(|archive| [(archive, false), (archive, true)]) {
        let mut s = Scene::empty();
        s.dir = s.home.parent().unwrap().into();
        assert!(
            std::process::Command::new("tar")
                .arg("-xf")
                .arg(archive)
                .current_dir(&s.dir)
                .status()
                .unwrap()
                .success()
        );
        s.exits(0, "module list");
        if moves {
            s.migrate();
        }
        let shown: Value = serde_json::from_str(&s.read("shown.json")).unwrap();
        let id = |name: &str| shown[name]["id"].as_str().unwrap();
        for (name, then) in shown.as_object().unwrap() {
            assert!(has_all_of(&s.show(id(name)).0, then), "{name} of {archive:?}");
        }
        s.exits(0, "audit verify");
        // Its server is long gone, so whatever succeeds has sent nothing.
        assert_eq!(s.exits(0, "--json run paid.json --new").report().step("pay")["reused_from"], id("paid"));
        s.exits(0, &format!("resolve {} pay --applied", id("doubt")));
        s.exits(0, &format!("signal {} go", id("waiting")));
        assert_eq!([s.work(id("doubt")).status(), s.show(id("waiting")).status()], ["succeeded"; 2]);
    }
}
