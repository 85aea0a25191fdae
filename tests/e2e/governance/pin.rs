//! Setting, typing and guessing the PIN.

use std::process::Stdio;

use super::typist::converse;
use super::*;

fn guarded() -> Scene {
    let s = Scene::empty();
    set_pin(&s);
    s
}

fn stored(s: &Scene) -> String {
    ledger(s).query_row("SELECT value FROM settings WHERE name = 'pin'", [], |row| row.get(0)).unwrap()
}

fn guess(s: &Scene, pin: &str) -> Process {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, format!("{pin}\n").as_bytes()).unwrap();
    let mut command = s.command("--json --pin-stdin prune");
    command.stdin(reader).stdout(Stdio::piped()).stderr(Stdio::piped());
    Process::spawn_as_is(command)
}

fn refusal(guess: Process) -> Value {
    guess.finish().json()["error"]["code"].clone()
}

#[test]
fn it_is_kept_as_salted_argon2id_and_is_longer_than_four_digits() {
    let (s, other) = (guarded(), guarded());
    assert!(stored(&s).starts_with("$argon2id$"));
    assert_ne!(stored(&s), stored(&other));
    assert!(!s.home_text().contains(PIN));
    Scene::empty().feeds(2, "pin set --pin-stdin", "1234\n").mentions("at least 6");
}

#[test]
fn changing_and_clearing_it_need_the_old_one() {
    let s = guarded();
    s.feeds(2, "--json pin set --pin-stdin", "another one\nanother one\n").error("pin-wrong");
    s.feeds(0, "pin set --pin-stdin", &format!("{PIN}\r\nanother one\r\n"));
    with_pin(&s, 2, "--json pin clear").error("pin-wrong");
    assert_eq!(s.exits(0, "--json pin status").json()["set"], true);
    s.feeds(0, "pin clear --pin-stdin", "another one");
    s.exits(0, "pin status").mentions("No PIN");
    s.exits(0, "prune");
}

#[test]
fn no_flag_variable_or_file_stands_in_for_it() {
    let s = guarded();
    for flag in ["--force", "--yes", "--pin=correct"] {
        s.exits(2, &format!("--json prune {flag}")).error("usage");
    }
    let mut command = s.command("--json --namespace other prune");
    for name in ["STEPWELL_PIN", "STEPWELL_TOKEN", "STEPWELL_PIN_HASH", "EXPFLOW_PIN_HASH", "PIN"] {
        command.env(name, PIN);
        s.write(".env", format!("{name}={PIN}\n"));
    }
    command.env("STEPWELL_FORCE", "1").env("CI", "true");
    Process::spawn(command).exits(2).error("pin-required");
    s.config(&format!("pin = '{PIN}'"));
    s.exits(2, "--json prune").error("config-invalid");
    std::fs::remove_file(s.home.join("config.toml")).unwrap();
    s.policy("");
    s.exits(2, "--json prune").error("pin-required");
}

#[test]
fn guesses_in_parallel_wait_like_any_others() {
    let s = guarded();
    let guesses: Vec<_> = (0..24).map(|number| guess(&s, &format!("guess {number}"))).collect();
    let refusals: Vec<_> = guesses.into_iter().map(refusal).collect();
    let count = |code: &str| refusals.iter().filter(|refusal| *refusal == code).count();
    // A twelfth guess is looked at only after 17 minutes.
    assert!((3..12).contains(&count("pin-wrong")), "{refusals:?}");
    assert_eq!(count("pin-wrong") + count("pin-locked"), 24);
    until("the right PIN is let through", || guess(&s, PIN).finish().code == Some(0));
    assert_eq!([1, 2].map(|_| refusal(guess(&s, "wrong again"))), ["pin-wrong"; 2]);
}

#[test]
fn the_wait_grows_and_holds_back_the_right_pin_too() {
    let s = guarded();
    guess(&s, "wrong").exits(2);
    let wait_after = |guesses: u32| {
        let sql = "UPDATE settings SET value = json_set(value, '$[0]', ?) WHERE name = 'guesses'";
        ledger(&s).execute(sql, [guesses]).unwrap();
        let error = guess(&s, PIN).exits(2).error("pin-locked");
        error["hint"].as_str().unwrap().split(' ').find_map(|word| word.parse::<u32>().ok()).unwrap()
    };
    assert!(wait_after(11) < wait_after(12));
    assert!(wait_after(40) <= 3600);
    s.exits(0, "halt");
}

#[test]
fn it_is_typed_unseen_at_a_terminal() {
    let s = without_policy();
    converse(s.command("pin set"), &[("New PIN:", PIN), ("Once more:", "a slip of it")], 2);
    let mut screen = converse(s.command("pin set"), &[("New PIN:", PIN), ("Once more:", PIN)], 0);
    s.plan([s.probe("pay", [s.pay()])]);
    screen += &converse(s.command("run plan.json"), &[("[y/n]", "y"), ("PIN:", "not the one")], 2);
    assert_eq!(s.server.connections(), 0);
    let approving = converse(s.command(&format!("approve {}", s.only_run())), &[("PIN:", PIN)], 0);
    assert!(approving.split("PIN:").next().unwrap().contains(&s.server.url("/pay")));
    screen += &converse(s.command("run plan.json --new"), &[("[y/n]", "y"), ("PIN:", PIN)], 0);
    s.server.only("/pay");
    assert!(!(screen + &approving).contains(PIN));
}
