//! The policy in force, in words.

use serde_json::{Value, json};
use stepwell::{PolicyView, Word};

use crate::doors::cli::access::list_tokens;
use crate::doors::cli::advice::spelt_out;
use crate::doors::cli::modules;
use crate::doors::cli::output::{count, one_line, table};

fn said(word: Option<&Word>, otherwise: &str) -> String {
    word.map_or_else(|| otherwise.to_owned(), |word| format!("{} at {:.0}", one_line(&word.by), word.at))
}

pub fn describe(view: &PolicyView) -> String {
    let mut parts = vec![match view.pin {
        true => format!(
            "A PIN is set. The policy was accepted by {}.",
            said(view.accepted.as_ref(), "an unknown user")
        ),
        false if view.shared => "No PIN is set. The ledger is shared, and follows the policy.toml of the home that had one first, or accepted one last.".to_owned(),
false => "No PIN is set, so whoever can write policy.toml decides.".to_owned(),
    }];
    parts.extend(
        view.unaccepted_edits
            .then(|| "policy.toml has edits that do not count until `stepwell policy accept`.".to_owned()),
    );
    parts.extend(view.halts.iter().map(|halt| {
        format!("HALTED: {}", halt.map_or_else(|| "everything".into(), |digest| code(view, &json!(digest))))
    }));
    parts.push(section(
        view,
        &view.policy,
        "allow",
        "Allowed unattended:",
        "No grant is allowed unattended.",
    ));
    parts.push(section(view, &view.policy, "deny", "Never allowed:", "Nothing is denied outright."));
    for (name, own) in view.policy["namespaces"].as_object().into_iter().flatten() {
        let title = format!(
            "Allowed unattended in {name}, {} the home's:",
            if own["inherit"] == true { "beside" } else { "instead of" }
        );
        parts.push(section(view, own, "allow", &title, &format!("{title} nothing.")));
        parts.extend(
            Some(section(view, own, "deny", &format!("Never allowed in {name}:"), ""))
                .filter(|part| !part.is_empty()),
        );
    }
    parts.push("Any other grant waits for approval.".into());
    let ceilings =
        view.policy["limits"].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let ceilings: Vec<String> = ceilings.map(|(name, value)| format!("{name} {}", plain(value))).collect();
    parts.extend((!ceilings.is_empty()).then(|| format!("Ceilings for each step: {}.", ceilings.join(", "))));
    let modules = view.modules.iter().map(|module| {
        let digest = format!("{:.19}", module.entry.digest.to_string());
        [modules::names(&module.entry), digest, said(module.added.as_ref(), "Stepwell")]
    });
    parts.push(table(["MODULE", "DIGEST", "ADDED BY"], modules));
    let tools = view.tools.iter().map(|tool| {
        [tool.entry.name.to_string(), one_line(&tool.entry.command()), said(tool.added.as_ref(), "")]
    });
    parts.extend((!view.tools.is_empty()).then(|| table(["TOOL", "COMMAND", "ADDED BY"], tools)));
    parts.extend((!view.tokens.is_empty()).then(|| list_tokens(&view.tokens)));
    parts.join("\n\n")
}

/// The rules under `allow` or `deny`, one a line.
fn section(view: &PolicyView, policy: &Value, name: &str, title: &str, if_empty: &str) -> String {
    let (rules, allows) = (&policy[name], name == "allow");
    let mut lines = Vec::new();
    for list in ["http", "dirs", "tools"] {
        for rule in rules[list].as_array().into_iter().flatten() {
            let who = listed(&rule["modules"], |module| code(view, module));
            let terms = if allows { terms(rule) } else { String::new() };
            let (who, may) = (who.as_deref().unwrap_or("any code"), if allows { "may" } else { "may not" });
            lines.push(format!("{who} {may} {}{terms}", reach(list, rule, allows)));
        }
    }
    lines.extend(listed(&rules["modules"], |module| code(view, module)).map(|modules| {
        if allows {
            format!("only this code runs at all: {modules}")
        } else {
            format!("this code may not run: {modules}")
        }
    }));
    let lines: String = lines.iter().map(|line| format!("\n  {}", spelt_out(line))).collect();
    if lines.is_empty() { if_empty.to_owned() } else { title.to_owned() + &lines }
}

fn reach(list: &str, rule: &Value, allows: bool) -> String {
    match list {
        "http" => {
            let methods = listed(&rule["methods"], plain);
            let methods = methods.as_deref().unwrap_or(if allows { "GET" } else { "anything" });
            format!("send {methods} to {}", plain(&rule["url"]))
        }
        "dirs" if allows && rule["write"] != true => format!("read {}", plain(&rule["path"])),
        "dirs" => format!("read or write {}", plain(&rule["path"])),
        _ => format!("call the tool {}", plain(&rule["name"])),
    }
}

fn terms(rule: &Value) -> String {
    let secret = |secret: &Value| {
        let places = listed(&secret["in"], plain).map(|places| format!(" (in {places})"));
        plain(secret.get("name").unwrap_or(secret)) + &places.unwrap_or_default()
    };
    let secrets = rule["secrets"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|one| format!("with the secret {}", secret(one)));
    let others = [
        (rule["private"] == true).then(|| "at a private address too".to_owned()),
        rule["resend"].as_str().filter(|how| *how != "never").map(|how| format!("resend {how}")),
        rule["retention"].as_str().map(|span| format!("within {span}")),
        rule["max"].as_u64().map(|max| format!("at most {}", count(max, "effect"))),
        (rule["approve"] == true).then(|| "each effect once a person approves it".to_owned()),
    ];
    secrets.chain(others.into_iter().flatten()).map(|term| format!("; {term}")).collect()
}

/// A module or a script. A digest gets the names that lead to it.
fn code(view: &PolicyView, reference: &Value) -> String {
    let reference = plain(reference);
    match view.modules.iter().find(|module| module.entry.digest.to_string() == reference) {
        Some(module) if !module.entry.names.is_empty() => {
            format!("{}@{reference:.19}", module.entry.names.join("/"))
        }
        _ => reference,
    }
}

fn listed(list: &Value, word: impl Fn(&Value) -> String) -> Option<String> {
    let words: Vec<String> = list.as_array()?.iter().map(word).collect();
    Some(if words.is_empty() { "nothing".into() } else { words.join(", ") })
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
