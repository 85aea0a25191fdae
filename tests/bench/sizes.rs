//! Each feature through each interface, at a size and at ten times that.

use serde_json::{Value, json};

use crate::doors::{self, Door};
use crate::rig::{Home, chain_of, noop_step, plan_of};
use crate::{Options, header, rounded};

type Plan = fn(&Home, usize) -> String;

const FEATURES: [(&str, usize, Plan); 9] = [
    ("bytes of payload", 1_600_000, |_, size| {
        chain_of(1, &json!({ "module": "noop", "input": "x".repeat(size) }))
    }),
    ("steps deep, each reading the last", 3000, |_, size| plan_of(size, reads_last)),
    ("steps wide", 1000, |_, size| chain_of(size, &json!({ "module": "noop", "needs": [] }))),
    ("steps in a mesh", 1000, |_, size| plan_of(size, in_mesh)),
    ("items", 1000, |_, size| {
        chain_of(1, &json!({ "module": "noop", "for_each": Vec::from_iter(0..size), "input": "${{ item }}" }))
    }),
    ("effects in a step, then replayed", 200, replayed),
    ("files in a workspace", 300, |_, size| {
        in_workspace(
            (0..size)
                .map(|at| json!({ "op": "write", "path": format!("/work/{at}"), "text": "x" }))
                .collect(),
        )
    }),
    ("MB in a workspace's file", 10, |_, size| {
        in_workspace(json!([{ "op": "fill", "path": "/work/large", "megabytes": size }]))
    }),
    ("files beside one that is changed", 3000, beside),
];

pub fn reads_last(at: usize) -> Value {
    at.checked_sub(1).map_or_else(
        noop_step,
        |last| json!({ "module": "noop", "input": format!("${{{{ steps.s{last}.output }}}}") }),
    )
}

/// Layers of ten, in which each step needs two of the layer before.
fn in_mesh(at: usize) -> Value {
    let needs = at.checked_sub(10).into_iter().flat_map(|above| [above, above / 10 * 10 + (above + 3) % 10]);
    json!({ "module": "noop", "needs": Value::from_iter(needs.map(|need| format!("s{need}"))) })
}

/// The first attempt fails after its effects, and the second replays them.
fn replayed(home: &Home, size: usize) -> String {
    let url = &home.shop.url;
    let posts =
        (0..size).map(|at| json!({ "op": "http", "method": "POST", "url": url, "body": at.to_string() }));
    let ops = posts
        .chain([json!({ "op": "http", "method": "GET", "url": format!("{url}once?{size}"), "must": true })]);
    let grants = json!({ "http": [{ "url": url, "methods": ["GET", "POST"] }] });
    let (limits, retry) =
        (json!({ "effects": size, "time": "5m" }), json!({ "attempts": 2, "backoff": "1ms" }));
    chain_of(
        1,
        &json!({ "module": "probe", "input": Value::from_iter(ops), "grants": grants, "limits": limits, "retry": retry }),
    )
}

fn in_workspace(ops: Value) -> String {
    chain_of(1, &json!({ "module": "probe", "input": ops, "grants": { "workspace": true } }))
}

fn beside(home: &Home, size: usize) -> String {
    let folder = home.path("data");
    (0..size).for_each(|number| std::fs::write(folder.join(number.to_string()), "").unwrap());
    rustix::fs::sync();
    let (ops, dirs) = (
        json!([{ "op": "append", "path": "/data/log", "text": "line\n" }]),
        json!([{ "path": folder, "at": "/data", "write": true }]),
    );
    chain_of(1, &json!({ "module": "probe", "input": ops, "grants": { "dirs": dirs } }))
}

pub async fn table(options: &Options) {
    header(
        &[
            &["Milliseconds for a size, and for ten times that"],
            &doors::NAMES[..],
            &["The server's peak MiB"],
        ]
        .concat(),
    );
    for (name, size, plan) in FEATURES.into_iter().filter(|(name, ..)| options.wants(name)) {
        let (mut cells, mut peaks) = (Vec::new(), Vec::new());
        for door in doors::NAMES {
            let (measures_memory, door, mut times) = (door == "HTTP", Door::open(options, door), Vec::new());
            door.complete(plan(door.home(), size / 10)).await;
            for size in [size, 10 * size] {
                times.push(rounded(door.complete(plan(door.home(), size)).await * 1000.0));
                if let (true, Door::Http(rig)) = (measures_memory, &door) {
                    peaks.push(rounded(rig.mib("status", "VmHWM")));
                }
            }
            door.close().await;
            cells.push(times.join(", "));
        }
        println!("| {size} {name} | {} | {} |", cells.join(" | "), peaks.join(", "));
    }
}
