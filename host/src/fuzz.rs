//! Mangled input for each parser and matcher that is our own. None may panic, and what is accepted must hold together.
//!
//! `STEPWELL_FUZZ=1000000` tries more inputs than the default. A failure prints its input.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::error::Code;
use crate::ledger::tests::plans::Anything;
use crate::model::check::check;
use crate::model::document::{Document, Format};
use crate::model::policy::Policy;
use crate::model::scope::{Target, UrlScope};
use crate::model::units::Rate;
use crate::{Gate, ModuleRef, Rule, Span};

const PIECES: [&str; 40] = [
    "/",
    "..",
    "%2e",
    "%2F",
    "%5c",
    "\\",
    "%25",
    ";",
    "?",
    "#",
    "@",
    ":",
    "*.",
    "${{",
    "}}",
    "'",
    "\"",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    ",",
    "=",
    "-",
    ".",
    " ",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "é",
    "\u{feff}",
    "𝄞",
    "0",
    "99999999999999999999",
    "1e999",
    "null",
    "steps.a.output",
];

/// Gives `try_it` each sample, changed in a few places. Some of them must be accepted, or the samples are stale.
fn mangle(samples: &[&str], try_it: impl Fn(&str) -> bool + std::panic::RefUnwindSafe) {
    let tries = std::env::var("STEPWELL_FUZZ").map_or(2000, |count| count.parse().unwrap());
    let (mut rng, mut accepted) = (ChaCha8Rng::seed_from_u64(tries), 0);
    for _ in 0..tries {
        let mut text: Vec<char> = samples.choose(&mut rng).unwrap().chars().collect();
        for _ in 0..rng.random_range(0..4) {
            let [at, from] = [(); 2].map(|()| rng.random_range(0..=text.len()));
            let piece: Vec<char> = match rng.random_range(0..4) {
                0 => Vec::new(),
                1 => text[from..].iter().take(rng.random_range(0..30)).copied().collect(),
                _ => PIECES.choose(&mut rng).unwrap().chars().collect(),
            };
            text.splice(at..(at + rng.random_range(0..3)).min(text.len()), piece);
        }
        let text = String::from_iter(text);
        accepted += u64::from(
            std::panic::catch_unwind(|| try_it(&text)).unwrap_or_else(|_| panic!("the input was {text:?}")),
        );
    }
    assert!(accepted > tries / 10, "only {accepted} inputs were accepted");
}

/// The ledger stores these as text.
fn reads_back<T: FromStr<Err = String> + Display + PartialEq + Debug>(text: &str) -> bool {
    text.parse::<T>().inspect(|value| assert_eq!(value.to_string().parse::<T>().as_ref(), Ok(value))).is_ok()
}

#[test]
fn words_read_back_as_they_are_written() {
    mangle(&["1h 30m", "300days 2s", "500ms"], reads_back::<Span>);
    mangle(&["10/s", "100/15m"], reads_back::<Rate>);
    mangle(&["loss:le:0.5", "accuracy"], reads_back::<Gate>);
    mangle(&["orders", &format!("orders@sha256:{}", "ab".repeat(32))], reads_back::<ModuleRef>);
    mangle(&["https://api.test/v1/", "https://*.api.test:8443/a%20b"], reads_back::<UrlScope>);
}

#[test]
fn no_spelling_leads_out_of_a_grant() {
    let grant: UrlScope = "https://api.test/v1/orders".parse().unwrap();
    mangle(&["https://api.test/v1/orders/7/lines?all=1", "https://api.test/v1/orders/a/b/../c"], |text| {
        let Some(target) = Target::parse(text).ok().filter(|target| grant.covers(target)) else {
            return false;
        };
        // As the most lenient server would read what is sent.
        let url = target.url();
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().replace('\\', "/");
        let segments: Vec<&str> = path.split('/').map(|segment| segment.split(';').next().unwrap()).collect();
        assert!(url.origin().ascii_serialization().trim_end_matches('.') == "https://api.test");
        assert!(segments.starts_with(&["", "v1", "orders"]) && !segments.contains(&".."));
        true
    });
}

#[test]
fn a_plan_that_is_accepted_is_the_same_when_it_is_stored() {
    let toml = "name = 'n'\noutput = '${{ steps.b.output }}'\ninputs.x = { type = 'list', default = [1] }\n[[steps]]\nid = 'a'\nmodule = 'm'\n\
        for_each = '${{ inputs.x }}'\nkey = \"k-${{ item }} ${{ '}}' }}\"\ngrants.http = [{ url = 'https://a.test/v1', methods = ['POST'] }]\n\
        [[steps]]\nid = 'b'\nsleep = '2h'\nif = '${{ size(steps.a.output) > 0 }}'\n";
    let json = r#"{"steps": [{"id": "a", "module": "m", "input": {"é": ["${{ {'a': 1}.a + 2 }} text", 1.5]}, "limits": {"memory": "1MiB"}}]}"#;
    for (sample, format) in [(toml, Format::Toml), (json, Format::Json)] {
        mangle(&[sample], |text| {
            let document = Document::new("plan".into(), text.into(), format, Code::PlanInvalid).unwrap();
            let Ok(value) = document.parse() else { return false };
            match check(value, Some("plan"), &mut Anything) {
                Ok(plan) => assert_eq!(
                    check(serde_json::from_str(&plan.text()).unwrap(), None, &mut Anything).unwrap().text(),
                    plan.text()
                ),
                Err(problems) => return document.report(problems).is_ok(),
            }
            true
        });
    }
}

#[test]
fn a_policy_is_read_or_refused() {
    let sample = "allow.dirs = [{ path = '/srv/{namespace}/in', write = true }]\ndeny.http = [{ url = 'https://*.a.test/x' }]\n\
        [namespaces.a]\nallow.tools = ['t', { name = 'u', max = 2 }]\nlimits.time = '5s'\n";
    mangle(&[sample], |text| {
        let policy = Document::new("policy".into(), text.into(), Format::Toml, Code::PolicyInvalid)
            .unwrap()
            .decode::<Policy>();
        policy
            .inspect(|policy| {
                ["a", "b"].iter().for_each(|name| drop(policy.for_namespace(&name.parse().unwrap())))
            })
            .is_ok()
    });
}

#[test]
fn a_schedule_only_goes_forward() {
    let now = "2026-03-29T00:30Z".parse().unwrap();
    mangle(&["30 2 * * MON-FRI", "*/15 1-3 L * *", "@daily"], |text| {
        let rule =
            Rule { cron: Some(text.into()), time_zone: Some("Europe/Berlin".into()), ..Rule::default() };
        let Some((first, ticks)) = rule.ticks().ok().and_then(|ticks| ticks.after(now).zip(Some(ticks)))
        else {
            return false;
        };
        assert!(
            first > now
                && ticks.choose(1, first, first).0 == first
                && ticks.after(first).is_none_or(|next| next > first)
        );
        true
    });
}

#[test]
fn a_state_file_a_manifest_and_a_database_url_are_read_or_refused() {
    let state = r#"{"plan": {"steps": {"a": {"title": "t", "instruction": "do it"}}}, "stepQueue": ["a"], "currentStep": 0, "stepRuns": {}}"#;
    mangle(&[state], |text| {
        crate::sequencer::StateFile::parse("state", text.into())
            .inspect(|state| _ = state.fingerprint())
            .is_ok()
    });
    let manifest = r##"{"description": "d", "input": {"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}}, "grants": {"dirs": [{"at": "/in"}]}}"##;
    mangle(&[manifest], |text| {
        crate::Manifest::parse(text.as_bytes()).inspect(|manifest| drop(manifest.example_step("m"))).is_ok()
    });
    mangle(&["postgres://user:secret@db.test:5432/name?sslmode=verify-full&sslrootcert=ca.pem"], |text| {
        text.parse::<crate::ledger::Server>().is_ok()
    });
}
