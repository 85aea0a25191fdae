//! Every plan in `guest-examples/` runs.

use std::fs;
use std::io::{BufRead, BufReader, pipe};
use std::process::Command;

use crate::support::*;

#[test]
fn each_example_plan_runs_and_pays_at_most_once() {
    let s = Scene::empty();
    for name in ["orders", "payments", "receipt"] {
        s.add(&component(name), name);
    }
    let (reader, writer) = pipe().unwrap();
    let mut command = Command::new(shop_service());
    command.stdout(writer).stderr(std::process::Stdio::piped());
    let shop = Process::spawn_as_is(command);
    let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
    let url = lines.next().unwrap();

    let localised = |path: &str| {
        fs::read_to_string(root().join("guest-examples").join(path))
            .unwrap()
            .replace("http://127.0.0.1:8080", &url)
    };
    s.policy(&localised("policy.toml"));
    let run = |path: &str| {
        s.write("plan.toml", localised(path));
        s.exits(0, "--json run plan.toml").report()
    };
    assert_eq!(run("orders/plan.toml").output("lookup")["item"], "kettle");
    assert_eq!(
        run("receipt/plan.toml").output("receipt"),
        "Refunded 34.50 for order 1042 (kettle), reference R-1"
    );
    assert_eq!(run("payments/plan.toml").attempts("pay"), 2);
    let refund = run("refund.toml");
    assert_eq!(refund.attempts("pay"), 2);
    assert_eq!(run("refund.toml").output("receipt"), refund.output("receipt"));

    shop.kill();
    let payments: Vec<Value> = lines.map(|line| line.parse().unwrap()).collect();
    assert_eq!(payments.iter().map(|payment| &payment["cents"]).collect::<Vec<_>>(), [500, 3450]);
    assert_eq!(refund.output("pay")["reference"], payments[1]["reference"]);
}
