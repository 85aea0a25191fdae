//! The examples that are scripts, or are not written in Rust.

use std::fs;
use std::process::Command;

use super::workshop::*;
use crate::support::*;

fn example(path: &str) -> String {
    root().join("guest-examples").join(path).display().to_string()
}

/// Copies an example's plan, pointed at the scene's server.
fn localise(s: &Scene, name: &str) {
    let plan = fs::read_to_string(example(&format!("{name}/plan.toml"))).unwrap();
    s.write("plan.toml", plan.replace("http://127.0.0.1:8080", &s.server.url("")));
}

#[test]
fn a_digest_of_a_feed_is_posted() {
    let s = with_runtime("python", Server::start());
    let item = |day: u32| {
        format!(
            "<item><title>Day {day} &amp; more</title><link>https://news.test/{day}</link>\
             <pubDate>{day} Mar 2025 09:00:00 GMT</pubDate></item>"
        )
    };
    let rss = format!("<rss><channel>{}</channel></rss>", [3, 5, 4].map(item).concat());
    let atom = "<feed xmlns='http://www.w3.org/2005/Atom'><entry><title>One</title>\
                <link href='https://news.test/1'/><updated>2025-03-01T09:00:00Z</updated></entry></feed>";
    s.server.script("/feed.xml", [Reply::body(rss), Reply::body(atom)]);
    localise(&s, "digest");
    for count in [2, 1] {
        assert_eq!(s.exits(0, "--json run plan.toml --input most=2").report().output("post"), count);
    }
    let posted = s.server.received("/hook").into_iter().map(|post| post.body.parse::<Value>().unwrap());
    let texts = [
        "2025-03-05 Day 5 & more <https://news.test/5>\n2025-03-04 Day 4 & more <https://news.test/4>",
        "2025-03-01 One <https://news.test/1>",
    ];
    assert_eq!(posted.collect::<Vec<_>>(), texts.map(|text| json!({"text": text})));
}

#[test]
fn a_csv_file_becomes_a_report_in_the_workspace() {
    let s = with_runtime("python", Server::start());
    localise(&s, "report");
    fs::copy(example("report/sales.csv"), s.dir.join("sales.csv")).unwrap();
    let run = s.exits(0, "--json run plan.toml --input sales=sales.csv").report();
    assert_eq!(run.output("report"), &json!({"regions": 2, "total": "147.30"}));
    s.exits(0, &format!("get {} report.md", run.id())).mentions("| South | 75.00 |\n| North | 72.30 |");

    s.write("sales.csv", "region,count,price\nNorth,two,1\n");
    let run = s.exits(1, "--json run plan.toml --input sales=sales.csv").report();
    assert_eq!(ending(&run, "report"), ("bad-row", 1));
}

#[test]
fn a_model_is_called_with_a_key_that_the_script_never_holds() {
    const PATH: &str = "/v1/chat/completions";
    let s = with_runtime("javascript", Server::start());
    localise(&s, "ask-model");
    let url = s.server.url(PATH);
    s.policy(&format!(
        "[allow]\nhttp = [{{ url = '{url}', methods = ['POST'], resend = 'always', secrets = ['MODEL_KEY'] }}]"
    ));
    s.write("key", "key-0123456789");
    let mut set = s.command("secret set MODEL_KEY");
    set.stdin(fs::File::open(s.dir.join("key")).unwrap());
    Process::spawn_as_is(set).exits(0);
    let answer = json!({"choices": [{"message": {"content": "Four."}}], "usage": {"total_tokens": 9}});
    s.server.script(PATH, [Reply::status(503), Reply::body(answer.to_string())]);

    let run = s.exits(0, "--json run plan.toml --input question=2+2?").report();
    assert_eq!((run.output("ask"), &run.step("ask")["metrics"]["tokens"]), (&json!("Four."), &json!(9.0)));
    let request = s.server.received(PATH).pop().unwrap();
    assert_eq!(request.headers["authorization"], "Bearer key-0123456789");
    assert_eq!(request.body.parse::<Value>().unwrap()["messages"][0]["content"], "2+2?");
}

#[test]
fn an_unmodified_c_program_runs() {
    let s = Scene::empty();
    let mut clang = Command::new("clang");
    clang.current_dir(&s.dir).args(["--target=wasm32-wasi", "-O2", "-Wall", "-Werror", "-o", "count.wasm"]);
    let built = clang.arg(example("word-count/main.c")).status();
    assert!(built.is_ok_and(|status| status.success()), "cannot build C; has `scripts/setup --tests` run?");
    s.add("count.wasm", "word-count");
    localise(&s, "word-count");
    s.write("poem.txt", "one two\nthree\n");
    let run = s.exits(0, "--json run plan.toml --input text=poem.txt").report();
    assert!(run.output("count").as_str().unwrap().starts_with("2 3 /work/"));
}

#[test]
fn the_output_of_gos_compiler_is_refused_with_the_cause() {
    let s = Scene::empty();
    let mut module = fs::read(preview1()).unwrap();
    let section = b"\x09producers\x01\x0cprocessed-by\x01\x0eGo cmd/compile\x08go1.26.3";
    module.extend([0, section.len() as u8].iter().chain(section));
    s.write("go.wasm", module);
    s.exits(2, "--json module add go.wasm --name go")
        .mentions("Go's `wasip1` output")
        .error("module-invalid");
}
