//! Separate homes that are one service.

use super::*;

#[test]
fn modules_the_policy_the_pin_and_tokens_are_the_same_in_a_new_home() {
    let s = shared();
    let other = second_home(&s);
    s.plan([s.probe("pay", [s.pay()])]);
    assert_eq!(other.run(0).effects("pay"), ["applied"]);

    // Its own file does not count until it is accepted.
    other.policy("deny.modules = ['probe']");
    other.run(0);
    other.exits(0, "policy accept");
    s.exits(2, "--json run plan.json").error("denied");

    s.write("token", s.exits(0, "token add robot --action prune").stdout);
    s.feeds(0, "pin set --pin-stdin", "correct horse\n");
    other.exits(2, "--json prune").error("pin-required");
    other.exits(0, "--token-file token prune");
    other.policy("");
    other.exits(2, "--json run plan.json").error("denied");
}

#[test]
fn a_module_that_was_changed_in_the_ledger_does_not_run() {
    let s = shared();
    s.database.as_ref().unwrap().query("UPDATE stepwell.blobs SET data = data || 'x'");
    s.plan([module("a", "noop", "")]);
    assert_eq!(second_home(&s).run(4).error("a"), "module-damaged");
}

#[test]
fn a_workspace_follows_its_run_from_home_to_home() {
    let s = shared();
    let other = second_home(&s);
    s.write("doc.txt", "given");
    let first = [
        file("mkdir", "/work/old"),
        put("/work/old/a", "1"),
        put("/work/gone", ""),
        file("symlink", "/work/link").with("to", "new/a"),
    ];
    let second = [
        file("rename", "/work/old").with("to", "/work/new"),
        append("/work/new/a", "2"),
        file("remove", "/work/gone"),
    ];
    let third = [file("read", "/work/link"), file("read", "/work/doc.txt"), file("read", "/work/gone")];
    let steps = [
        in_workspace("a", first),
        wait_for("go"),
        in_workspace("b", second),
        wait_for("again"),
        in_workspace("c", third),
    ];
    s.write("plan.json", json!({"inputs": {"doc": {"type": "file"}}, "steps": steps}).to_string());
    let id = other.exits(0, "submit plan.json -i doc=doc.txt").stdout.trim().to_owned();
    s.work(&id);
    s.exits(0, &format!("signal {id} go"));
    other.work(&id);
    s.exits(0, &format!("signal {id} again"));
    let run = s.work(&id);
    assert_eq!([&run.output("c")[0]["ok"], &run.output("c")[1]["ok"]], ["12", "given"]);
    assert!(run.output("c")[2]["error"].is_string());
    assert_eq!(other.exits(0, &format!("get {id} .")).stdout, "doc.txt\nlink\nnew/\n");
    assert_eq!(other.exits(0, &format!("get {id} link")).stdout, "12");

    s.exits(0, &format!("delete {id}"));
    assert_eq!(
        s.database.as_ref().unwrap().query("SELECT count(*) FROM stepwell.blobs WHERE owner LIKE 'file/%'"),
        "0"
    );
    let _worker = other.spawn("work");
    until("the copy is removed", || !other.home.join("copies").join(&id).exists());
}

#[test]
fn steps_of_two_homes_that_append_to_one_workspace_lose_nothing() {
    let s = shared();
    let other = second_home(&s);
    s.plan([in_workspace("a", [append("/work/count", "x")]).with("for_each", Vec::from_iter(0..30))]);
    let id = s.submit();
    for worker in [s.spawn("work --until-idle"), other.spawn("work --until-idle")] {
        worker.exits(0);
    }
    assert_eq!(other.exits(0, &format!("get {id} count")).stdout.len(), 30);
}

#[test]
fn a_step_waits_for_a_worker_that_has_its_secret_and_says_so() {
    let s = shared();
    let other = second_home(&s);
    s.policy(&s.allowance().replace("resend =", "secrets = ['KEY'], resend ="));
    other.feeds(0, "secret set KEY", CANARY);
    s.plan([module("first", "noop", ""), s.entrust(s.probe("pay", [s.pay()]), &["header"])]);
    let id = s.submit();
    assert_eq!(s.work(&id).waits(), ["worker"]);
    s.exits(0, &format!("show {id}")).mentions("the secret KEY");
    assert_eq!((other.work(&id).attempts("pay"), s.server.count("/pay")), (1, 1));
    assert_eq!(s.show(&id).status(), "succeeded");
}

#[test]
fn a_step_waits_for_a_worker_that_has_its_directory_and_its_tool() {
    let s = shared();
    s.policy(&format!("allow = {{ tools = ['job'], dirs = [{{ path = {:?} }}] }}", s.dir));
    s.tool("", "true");
    std::fs::rename(s.dir.join("job.sh"), s.dir.join("away.sh")).unwrap();
    s.plan([s.job("a").with("grants.dirs", json!([{"path": "elsewhere", "at": "/in"}]))]);
    let id = s.submit();
    for mend in ["away.sh", "data"].into_iter().zip(["job.sh", "elsewhere"]) {
        assert_eq!(s.work(&id).waits(), ["worker"]);
        std::fs::rename(s.dir.join(mend.0), s.dir.join(mend.1)).unwrap();
    }
    assert_eq!((s.work(&id).status(), s.calls()), ("succeeded", 1));
}

#[test]
fn another_home_takes_over_from_a_killed_worker_and_repeats_nothing() {
    let s = shared();
    let (hold, gate) = s.hold();
    s.plan([s.probe("pay", [s.pay(), hold, append("/work/paid", "x")]).with("grants.workspace", true)]);
    s.run_until("/hold").kill();
    gate.open();
    let other = second_home(&s);
    let run = other.work(&s.only_run());
    assert_eq!((run.status(), run.attempts("pay"), s.server.count("/pay")), ("succeeded", 2, 1));
    assert_eq!(s.exits(0, &format!("get {} paid", run.id())).stdout, "x");
}
