//! A server echoes a secret, and it reaches no guest, ledger, log or output.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

use crate::support::*;

const PLACES: [&str; 4] = ["header", "path", "query", "body"];

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    // Base64 spells a text in three ways, by its offset.
    let encoded = (0..3).map(|skip| BASE64_STANDARD.encode(&CANARY[skip..skip + 9]));
    for trace in encoded.chain(["canary7Qx".into(), "9zKfeather".into()]) {
        assert!(!text.contains(&trace), "{what} holds {trace}");
    }
}

/// Runs the plan, and searches all that it prints and stores.
#[track_caller]
fn run_clean(s: &Scene, code: i32) -> Run {
    // An open connection keeps the write-ahead log from being deleted at the exit.
    let reader = rusqlite::Connection::open(s.ledger()).unwrap();
    reader.execute_batch("SELECT count(*) FROM sqlite_schema").unwrap();
    let ran = s.exits(code, "run plan.json --new");
    let id = &s.runs()[0];
    let lines = ["show", "--json show", "logs", "--json logs"].map(|command| format!("{command} {id}"));
    for outcome in lines.iter().map(|line| s.exits(0, line)).chain([ran]) {
        assert_clean("the output", &(outcome.stdout + &outcome.stderr));
    }
    assert!(s.home.join("ledger.sqlite-wal").metadata().unwrap().len() > 0);
    assert_clean("the home", &s.home_text());
    s.show(id)
}

fn fetch(s: &Scene, id: &str, more: Value) -> Value {
    let mut input = json!({"url": s.server.url("/read"), "auth": {"bearer": "KEY"}});
    input.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    s.entrust(module(id, "http", input), &PLACES)
}

#[track_caller]
fn assert_replaced(text: &Value) {
    assert!(text.as_str().unwrap().contains("stepwell-secret-"), "{text}");
}

#[test]
fn an_echo_of_every_place_reaches_no_guest_file_ledger_log_or_output() {
    let s = Scene::with_secret();
    s.server.otherwise(Reply::echo());
    let spread = [
        s.post("/p/{$KEY}?q={$KEY}", "{$KEY}").with("headers.x-key", "{$KEY}"),
        op("log").with("text", "{last}"),
        s.get("/g/{$KEY}").with("headers.x-key", "{$KEY}"),
        put("/work/seen", "{last}"),
        s.post("/form", "key={$KEY}").with("headers.content-type", "application/x-www-form-urlencoded"),
        s.post("/json", r#"["{$KEY}"]"#).with("headers.content-type", "application/json"),
    ];
    let basic = |user| fetch(&s, user, json!({"method": "POST", "auth": {"user": user, "password": "KEY"}}));
    let first = s.entrust(s.probe("spread", spread), &PLACES).with("grants.workspace", true);
    s.plan([first, basic("a"), basic("ab"), basic("abc"), fetch(&s, "bearer", json!({}))]);
    let run = run_clean(&s, 0);
    assert!(s.server.only("/form").body.contains("canary7Qx"));
    assert_eq!(run.output("spread")[0]["body"].as_str().unwrap().matches("stepwell-secret-").count(), 4);
    assert_replaced(&run.output("bearer")["headers"]["x-echo"]);
    s.exits(0, &format!("get {} seen", run.id())).mentions("stepwell-secret-");
}

#[test]
fn no_error_holds_the_value() {
    let replies = [
        (Reply::echo().with_status(401), 1),
        (Reply::echo().with_status(500), 3),
        (Reply::redirect(302, &format!("/login?key={CANARY}")), 0),
        (Reply::body("x").header("content-encoding", CANARY), 1),
        (Reply::body("x").header("canary7Qx/", CANARY), 3),
        (Reply::hang_up(), 3),
    ];
    let s = Scene::with_secret();
    for (reply, code) in replies {
        s.server.otherwise(reply);
        s.plan([fetch(&s, "a", json!({"method": "POST", "query": {"key": "{secret:KEY}"}}))]);
        run_clean(&s, code);
    }
}

#[test]
fn an_echo_is_found_across_chunks() {
    let s = Scene::with_secret();
    s.server.otherwise(Reply::chunks(format!("<{CANARY}>").bytes().map(|byte| [byte])));
    s.plan([fetch(&s, "a", json!({}))]);
    assert_replaced(&run_clean(&s, 0).output("a")["body"]);
}

#[test]
fn an_echo_is_found_when_the_request_did_not_carry_the_secret() {
    let s = Scene::with_secret();
    s.server.otherwise(Reply::body(CANARY));
    let grants =
        json!([{"url": s.server.url("/store"), "secrets": ["KEY"]}, {"url": s.server.url("/history")}]);
    s.plan([s.probe("a", [s.get("/store"), s.get("/history")]).with("grants.http", grants)]);
    let run = run_clean(&s, 0);
    (0..2).for_each(|index| assert_replaced(&run.output("a")[index]["body"]));
}

#[test]
fn an_echo_is_found_by_a_later_step_without_the_secret() {
    let s = Scene::with_secret();
    s.server.script("/history", [Reply::body(CANARY)]);
    s.plan([fetch(&s, "a", json!({})), s.probe("b", [s.get("/history")])]);
    assert_replaced(&run_clean(&s, 0).output("b")[0]["body"]);
}

#[test]
fn a_guest_cannot_ask_for_compression_or_a_range() {
    let s = Scene::with_secret();
    s.plan([fetch(&s, "a", json!({"headers": {"Accept-Encoding": "br", "Range": "bytes=0-3"}}))]);
    s.run(0);
    let headers = s.server.only("/read").headers;
    assert_eq!((&*headers["accept-encoding"], headers.get("range")), ("identity", None));
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn a_compressed_echo_is_decoded_and_searched() {
    let s = Scene::with_secret();
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::best());
    let deflated = zlib.write_all(CANARY.as_bytes()).and_then(|()| zlib.finish()).unwrap();
    let members = [gzip(&CANARY.as_bytes()[..5]), gzip(&CANARY.as_bytes()[5..])].concat();
    s.plan([fetch(&s, "a", json!({}))]);
    for (encoding, body) in [("gzip", gzip(CANARY.as_bytes())), ("GZIP", members), ("deflate", deflated)] {
        s.server.otherwise(Reply::body(body).header("content-encoding", encoding));
        let run = run_clean(&s, 0);
        let output = run.output("a");
        assert_replaced(&output["body"]);
        assert_eq!(output["headers"]["content-encoding"], Value::Null);
        assert_eq!(output["headers"]["content-length"], output["body"].as_str().unwrap().len().to_string());
    }
}

#[test]
fn a_decoded_body_counts_against_the_limit() {
    let s = Scene::with_secret();
    s.server.otherwise(Reply::body(gzip(&vec![b'x'; 1 << 20])).header("content-encoding", "gzip"));
    s.plan([fetch(&s, "a", json!({})).with("limits.response", "64KiB")]);
    assert_eq!(s.run(1).error("a"), "response-limit");
}

#[test]
fn a_response_that_cannot_be_searched_is_withheld_and_its_effect_is_not_repeated() {
    let replies = [
        Reply::body(&CANARY[..12]).with_status(206),
        Reply::body(CANARY).header("content-encoding", "br"),
        Reply::body(CANARY).header("content-encoding", "gzip"),
    ];
    for reply in replies {
        let s = Scene::with_secret();
        s.server.otherwise(reply);
        s.plan([fetch(&s, "a", json!({"method": "POST"}))]);
        let run = run_clean(&s, 1);
        assert_eq!((run.error("a"), run.effects("a")), ("secret-unsafe", vec!["applied"]));
        s.retry(1, run.id());
        s.server.only("/read");
    }
}

#[test]
fn a_transfer_coding_hides_no_echo() {
    let s = Scene::with_secret();
    s.server.otherwise(Reply::chunks([gzip(CANARY.as_bytes())]).header("transfer-encoding", "gzip"));
    s.plan([fetch(&s, "a", json!({}))]);
    let run = s.spawn("--json run plan.json").finish().report();
    if run.status() == "succeeded" {
        assert_replaced(&run.output("a")["body"]);
    } else {
        assert_eq!(run.error("a"), "secret-unsafe");
    }
}

#[test]
fn a_value_that_the_server_trims_is_still_found() {
    let s = Scene::with_secret();
    s.feeds(0, "secret set KEY", &format!("{CANARY} \n"));
    s.server.otherwise(Reply::body(format!("<{CANARY}>")));
    s.plan([fetch(&s, "a", json!({}))]);
    run_clean(&s, 0);
}

#[test]
fn an_escape_before_the_placeholder_does_not_disguise_the_echo() {
    let s = Scene::with_secret();
    s.feeds(0, "secret set KEY", "41canary7Qx9zKfeather");
    // This is what a server that decodes the query or the JSON would repeat.
    s.server.otherwise(Reply::body("nothing found for Acanary7Qx9zKfeather"));
    let json = s.post("/find", r#""\u00{$KEY}""#).with("headers.content-type", "application/json");
    for request in [s.get("/find?q=%{$KEY}"), json] {
        s.plan([s.entrust(s.probe("a", [request]), &PLACES)]);
        assert_clean("the output", &s.spawn("--json run plan.json --new").finish().stdout);
    }
}
