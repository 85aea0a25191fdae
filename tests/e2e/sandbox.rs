//! A guest has nothing that it was not granted.

use std::fs;
use std::net::UdpSocket;
use std::os::unix::fs::symlink;

use crate::support::*;

#[track_caller]
fn assert_all_failed(results: &[Value]) {
    assert!(!results.is_empty() && results.iter().all(|result| result["error"].is_string()), "{results:?}");
}

#[test]
fn by_default_there_is_no_environment_file_or_network() {
    let s = Scene::new();
    s.write("private.txt", "private");
    let private = s.dir.join("private.txt").display().to_string();
    let ops = [
        op("env"),
        op("args"),
        file("read", &private),
        file("read", "private.txt"),
        file("write", "new.txt"),
        s.get("/read"),
        s.pay(),
    ];
    s.plan([module("a", "probe", ops.to_vec()).with("stdout", "json")]);
    let run = s.run(0);
    let results = run.output("a").as_array().unwrap();
    assert_eq!(results[..2], [json!({}), json!([])]);
    assert_all_failed(&results[2..]);
    assert_eq!(run.denials("a").len(), 2);
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn an_http_grant_opens_no_socket() {
    let s = Scene::new();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let ops = [
        op("tcp").with("address", s.server.address.to_string()),
        op("udp").with("address", udp.local_addr().unwrap().to_string()),
        op("listen"),
    ];
    s.plan([s.probe("a", ops)]);
    assert_all_failed(s.run(0).output("a").as_array().unwrap());
    assert_eq!(s.server.connections(), 0);
    assert!(udp.recv(&mut [0; 8]).is_err());
}

#[test]
fn a_step_gets_its_own_environment_and_arguments_only() {
    let s = Scene::new();
    let look = [op("env"), op("args")];
    let given = s.probe("a", look.clone()).with("env.LANG", "C").with("args", json!(["two words", "é"]));
    s.plan([given, s.probe("b", look)]);
    let run = s.run(0);
    assert_eq!(run.output("a"), &json!([{"LANG": "C"}, ["two words", "é"]]));
    assert_eq!(run.output("b"), &json!([{}, []]));
}

#[test]
fn every_instance_has_fresh_randomness() {
    let s = Scene::new();
    s.plan(["a", "b"].map(|id| s.probe(id, [op("text").with("text", "{random}")])));
    let run = s.run(0);
    let [a, b] = ["a", "b"].map(|id| run.output(id)[0].as_str().unwrap());
    for source in [0..16, 16..32, 32..48] {
        assert_ne!(a[source.clone()], b[source]);
    }
}

#[test]
fn a_granted_directory_is_read_only_and_has_no_way_out() {
    let s = Scene::new();
    s.write("data/note.txt", "note");
    s.write("private.txt", "private");
    symlink("../private.txt", s.dir.join("data/relative")).unwrap();
    symlink(s.dir.join("private.txt"), s.dir.join("data/absolute")).unwrap();
    let ops = [
        file("read", "/data/note.txt"),
        file("write", "/data/note.txt"),
        file("write", "/data/new.txt"),
        file("remove", "/data/note.txt"),
        file("read", "/data/../private.txt"),
        file("read", "/data/relative"),
        file("read", "/data/absolute"),
    ];
    s.plan([s.probe("a", ops)]);
    let run = s.run(0);
    assert_eq!(run.output("a")[0]["ok"], "note");
    assert_all_failed(&run.output("a").as_array().unwrap()[1..]);
    assert_eq!(fs::read_to_string(s.dir.join("data/note.txt")).unwrap(), "note");
    assert!(!s.dir.join("data/new.txt").exists());
}

#[test]
fn a_directory_is_relative_to_the_plan_file() {
    let s = Scene::new();
    s.write("data/note.txt", "note");
    s.plan([s.probe("a", [file("read", "/data/note.txt")])]);
    let mut command = s.command("--json run ../plan.json");
    command.current_dir(s.dir.join("data"));
    assert_eq!(Process::spawn(command).exits(0).report().output("a")[0]["ok"], "note");
}

#[test]
fn a_directory_that_was_swapped_for_a_link_is_unavailable() {
    let s = Scene::new();
    s.plan([s.probe("a", [file("read", "/data/private.txt")])]);
    let id = s.submit();
    fs::create_dir(s.dir.join("other")).unwrap();
    s.write("other/private.txt", "private");
    fs::remove_dir(s.dir.join("data")).unwrap();
    symlink("other", s.dir.join("data")).unwrap();
    assert_eq!(s.work(&id).error("a"), "dir-unavailable");
}
