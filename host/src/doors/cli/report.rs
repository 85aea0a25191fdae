//! A run in words: what happened, and what to type next.

use std::collections::{BTreeMap, HashMap};

use console::{StyledObject, style};
use serde_json::Value;
use stepwell::{AttemptView, Blame, ChangeKind, Code, EffectStatus, RunView, Status, StepView, Whose};

use super::Exit;
use super::output::{count, one_line, safe};

/// Without `--all`, a report shows at most this much.
const MAX_STEPS: usize = 40;
const MAX_DETAILS: usize = 10;
const MAX_OUTPUT_CHARS: usize = 160;
const MAX_REQUEST_CHARS: usize = 400;

pub fn exit_for(view: &RunView) -> Exit {
    match view.run.status {
        Status::Succeeded => Exit::Done,
        _ if view.needs_person() => Exit::NeedsPerson,
        status if status.is_active() => Exit::Interrupted,
        _ if view.error.as_ref().is_some_and(|error| error.code.blame() == Blame::Host) => Exit::HostFault,
        _ => Exit::Failed,
    }
}

pub fn coloured<D>(status: Status, text: D) -> StyledObject<D> {
    match status {
        Status::Succeeded => style(text).green(),
        Status::Failed => style(text).red(),
        Status::Running => style(text).cyan(),
        status if status.needs_person() => style(text).yellow(),
        _ => style(text).dim(),
    }
}

pub fn mark(status: Status) -> StyledObject<&'static str> {
    let mark = match status {
        Status::Succeeded => "✓",
        Status::Failed => "✗",
        Status::Running => "▸",
        status if status.needs_person() => "?",
        _ => "·",
    };
    coloured(status, mark)
}

pub fn duration(attempt: &AttemptView) -> String {
    match attempt.ended_at.duration_since(attempt.started_at).as_millis().max(0) {
        millis @ ..1000 => format!("{millis} ms"),
        millis => format!("{:.1} s", millis as f64 / 1000.0),
    }
}

pub fn render(view: &RunView, all: bool) -> String {
    let run = &view.run;
    let mut lines = vec![format!(
        "{} {} of {}: {}",
        if run.dry_run { "Dry run" } else { "Run" },
        run.id,
        one_line(&run.plan),
        coloured(run.status, run.status).bold()
    )];
    lines.extend(view.inputs.iter().map(|(name, value)| {
        format!("  {name} = {}", super::advice::spelt_out(&preview(value, all).replace("\n  ", "\n")))
    }));
    lines.push(String::new());

    let last = view.steps.len() - 1;
    let items = items_by_step(view);
    let notable = |(index, step): &(usize, &StepView)| {
        all || last < MAX_STEPS
            || *index == last
            || !step.would_send.is_empty()
            || items.contains_key(&*step.id)
            || (run.dry_run && (step.error.is_some() || !step.files.changes.is_empty()))
            || !matches!(step.status, Status::Succeeded | Status::Pending | Status::Skipped)
    };
    let shown: Vec<_> = view
        .steps
        .iter()
        .enumerate()
        .filter(notable)
        .take(if all { usize::MAX } else { MAX_STEPS })
        .collect();
    let width = shown.iter().map(|(_, step)| step.id.chars().count()).max().unwrap_or(0);
    for (index, step) in &shown {
        let items = items.get(&*step.id);
        let mark = if step.undone { style("↩").dim() } else { mark(step.status) };
        lines.push(format!("{mark} {:width$}  {}", step.id, headline(step, items)));
        let body = body(view, *index, items.is_some(), all);
        lines.extend(body.iter().flat_map(|detail| detail.lines()).map(|line| format!("    {line}")));
    }
    if shown.len() <= last {
        lines.push(format!("  and {}; `--all` shows them", count(last + 1 - shown.len(), "more step")));
    }
    if !view.output.is_null() {
        lines.push(format!("\nOutput: {}", preview(&view.output, true)));
    }
    lines.extend(
        view.error.iter().filter(|error| matches!(error.code, Code::Deadline | Code::Rejected)).map(
            |error| {
                format!(
                    "\n{} {}",
                    coloured(run.status, format!("error[{}]:", error.code)),
                    safe(&error.message)
                )
            },
        ),
    );
    lines.extend(run.dry_run.then(|| forecast(view)));
    lines.extend(super::advice::next(view, all).map(|next| format!("\n{next}")));
    lines.join("\n")
}

/// What stands under a step's headline.
fn body(view: &RunView, index: usize, has_items: bool, all: bool) -> Vec<String> {
    let step = &view.steps[index];
    if has_items && is_unseen(step) {
        return Vec::new();
    }
    let mut lines = details(step, all);
    lines.extend(is_half_done(step, view.run.status).then(|| {
        format!("{} it did not finish, so no undo covers what it applied", style("warning:").yellow())
    }));
    // Items show their own outputs, unless they are too many to be shown.
    let shows_output = all || !has_items || view.steps.len() > MAX_STEPS;
    if shows_output && !step.output.is_null() && step.output != "" {
        let is_result = index + 1 == view.steps.len() && view.output.is_null();
        lines.push(format!("output: {}", preview(&step.output, all || is_result)));
    }
    lines
}

/// For each step that has items, how many of them have each status.
fn items_by_step(view: &RunView) -> HashMap<&str, BTreeMap<&str, usize>> {
    let mut steps: HashMap<_, BTreeMap<_, _>> = HashMap::new();
    for item in view.steps.iter().filter(|step| step.id.ends_with(']')) {
        let step = item.id.split('[').next().unwrap_or_default();
        *steps.entry(step).or_default().entry(outcome(item)).or_default() += 1;
    }
    steps
}

fn is_unseen(step: &StepView) -> bool {
    step.error.as_ref().is_some_and(|error| error.code == Code::DryRun)
}

fn is_half_done(step: &StepView, run: Status) -> bool {
    let stopped = |status| matches!(status, Status::Failed | Status::Cancelled);
    let has_applied = step.effects.iter().any(|effect| effect.status == EffectStatus::Applied);
    stopped(run) && stopped(step.status) && has_applied && !step.id.ends_with(".undo")
}

fn outcome(step: &StepView) -> &'static str {
    match () {
        () if is_unseen(step) => "not seen to the end",
        () if step.undone && step.id.ends_with(']') => "undone",
        () => step.status.as_str(),
    }
}

/// What a dry run found, in one line.
fn forecast(view: &RunView) -> String {
    let sum = |of: fn(&StepView) -> usize| view.steps.iter().map(of).sum::<usize>();
    let unseen = sum(|step| usize::from(is_unseen(step) && !step.id.ends_with(']')));
    format!(
        "\nA real run would send {} and make {}{}.",
        count(sum(|step| step.would_send.len()), "effect"),
        count(sum(|step| step.files.changes.len()), "file change"),
        if unseen > 0 {
            format!(", and may do more in {} not seen to the end", count(unseen, "step"))
        } else {
            String::new()
        }
    )
}

fn headline(step: &StepView, items: Option<&BTreeMap<&str, usize>>) -> String {
    let word = if step.undone { step.status.as_str() } else { outcome(step) };
    let mut parts = vec![coloured(step.status, word).to_string()];
    parts.extend(items.map(|items| {
        let tally: Vec<_> = items.iter().map(|(outcome, number)| format!("{number} {outcome}")).collect();
        let all = count(items.values().sum::<usize>(), "item");
        if items.keys().eq([&word]) { all } else { format!("{all} ({})", tally.join(", ")) }
    }));
    parts.extend((step.attempts > step.round + 1).then(|| count(step.attempts, "attempt")));
    parts.extend(
        step.history
            .last()
            .filter(|last| last.status == step.status && !step.status.is_active())
            // The last attempt of a wait or a loop says nothing of how long that took.
            .filter(|_| step.module.is_some() && step.round == 0 && step.status != Status::Skipped)
            .map(duration),
    );
    parts.extend(step.reused_from.as_ref().map(|run| format!("its key gave the result of run {run}")));
    let rounds = step.round + u32::from(step.status == Status::Succeeded);
    parts.extend((step.round > 0).then(|| format!("after {}", count(rounds, "round"))));
    parts.extend(step.tolerated.then(|| "and the run went on".to_owned()));
    parts.extend(step.undone.then(|| "then undone".to_owned()));
    parts.extend(step.orphaned.then(|| "but its worker has died".to_owned()));
    parts.extend(
        step.progress.as_ref().map(|at| format!("{:.0}% {}", at.fraction * 100.0, one_line(&at.message))),
    );
    parts.join(", ")
}

fn details(step: &StepView, all: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut latest = |details: Vec<String>| {
        let hidden = if all { 0 } else { details.len().saturating_sub(MAX_DETAILS) };
        lines.extend((hidden > 0).then(|| format!("({hidden} earlier; `--all` shows them)")));
        lines.extend(details.into_iter().skip(hidden));
    };
    let failed =
        (1..).zip(&step.history).filter_map(|(number, attempt)| Some((number, attempt.error.as_ref()?)));
    let earlier = failed.filter(|(number, _)| step.error.is_none() || *number < step.history.len());
    latest(
        earlier
            .map(|(number, error)| {
                format!("attempt {number}: {}", one_line(error.message.lines().next().unwrap_or_default()))
            })
            .collect(),
    );
    let effects = step.effects.iter().map(|effect| {
        let sends = if effect.sends > 1 {
            format!(", sent {} times under one key", effect.sends)
        } else {
            String::new()
        };
        let mut line = format!("{}: {}{sends}", effect.status.as_str(), one_line(&effect.summary));
        match (effect.status, &effect.idempotency_key, &effect.note) {
            (EffectStatus::Unknown, Some(key), _) => {
                line += &format!(" (sent at {}, with the key {})", effect.sent_at, one_line(key))
            }
            (EffectStatus::Refused, _, Some(note)) => line += &format!(" ({})", one_line(note)),
            _ => {}
        }
        line
    });
    latest(effects.collect());
    let whole = |call: &Vec<String>| {
        call.iter()
            .map(|line| {
                one_line(&format!("{line:.*}", if all { usize::from(u16::MAX) } else { MAX_REQUEST_CHARS }))
            })
            .collect::<Vec<_>>()
            .join("\n  ")
    };
    latest(step.would_send.iter().map(|call| format!("would send: {}", whole(call))).collect());
    let denials = step.denials.iter().map(|denial| {
        let remedy =
            denial.grant.as_ref().map(|grant| format!("\n  this would allow it: {}", one_line(grant)));
        format!(
            "denied: {} ({}){}",
            one_line(&denial.request),
            one_line(&denial.reason),
            remedy.unwrap_or_default()
        )
    });
    latest(denials.collect());
    let shown = |path: &std::path::Path| one_line(&path.to_string_lossy());
    let changes = step.files.changes.iter().map(|change| {
        let size = change.size.map(|size| format!(" ({})", bytesize::ByteSize(size))).unwrap_or_default();
        match &change.kind {
            ChangeKind::Created => format!("created: {}{size}", shown(&change.path)),
            ChangeKind::Modified => format!("modified: {}{size}", shown(&change.path)),
            ChangeKind::Deleted => format!("deleted: {}", shown(&change.path)),
            ChangeKind::Renamed { from } => format!("renamed: {} to {}", shown(from), shown(&change.path)),
        }
    });
    latest(changes.collect());
    let kept = step.files.kept.iter().map(|kept| {
        let whose = if kept.whose == Whose::Theirs { "their" } else { "the step's" };
        format!(
            "warning: someone changed {} meanwhile; {whose} version is kept as {}",
            shown(&kept.path),
            shown(&kept.kept_as)
        )
    });
    latest(kept.collect());
    latest(
        step.metrics.iter().map(|(name, value)| format!("metric: {} = {value}", one_line(name))).collect(),
    );
    if let Some(error) = step.error.as_ref().filter(|error| error.code == Code::DryRun) {
        let why = if step.would_send.is_empty() { &error.message } else { "it needs the answer" };
        lines.push(format!("the dry run sees no further: {}", one_line(why)));
    } else if let Some(error) = &step.error {
        lines.push(format!(
            "{} {}",
            coloured(step.status, format!("error[{}]:", error.code)),
            safe(&error.message)
        ));
        lines.extend(error.hint.as_ref().map(|hint| format!("hint: {}", safe(hint))));
    }
    lines
}

fn preview(value: &Value, whole: bool) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match text.char_indices().nth(MAX_OUTPUT_CHARS).filter(|_| !whole) {
        Some((cut, _)) => format!("{}… ({} bytes in all)", safe(&text[..cut]), text.len()),
        None => safe(&text),
    }
    .trim_end()
    .replace('\n', "\n  ")
}
