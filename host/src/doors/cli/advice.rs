//! What to type next.

use stepwell::{Ask, RunView, Status, Wait, WaitKind};

use super::output::{note, one_line};

const MAX_WAITS: usize = 10;
/// Of each line of an approval, without `--all`.
const MAX_SHOWN_CHARS: usize = 4000;

/// As [`one_line`], and also spells out what belongs in ordinary text but looks like nothing, or like a plain space.
pub fn spelt_out(text: &str) -> String {
    let is_blank = |c: char| {
        (c.is_whitespace() && c != ' ')
            || matches!(c, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
                | '\u{200c}' | '\u{200d}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}'
                | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
    };
    let mut shown = String::with_capacity(text.len());
    for c in one_line(text).chars() {
        match is_blank(c) {
            true => shown.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
            false => shown.push(c),
        }
    }
    shown
}

/// Who may reach what.
pub fn asks(asks: &[Ask]) -> String {
    let mut lines = Vec::new();
    for group in asks.chunk_by(|a, b| a.step == b.step) {
        let Ask { step, module, digest, script, data, .. } = &group[0];
        let script = script.map(|hash| format!(", script {hash}")).unwrap_or_default();
        lines.push(format!(
            "  step {step} runs {} ({digest}{script})",
            module.to_string().split('@').next().unwrap_or_default()
        ));
        lines.extend(data.iter().map(|data| format!("    with {}", spelt_out(data))));
        lines.extend(group.iter().map(|ask| format!("    and may {}", spelt_out(&ask.grant))));
    }
    lines.join("\n")
}

/// All that an approval is for. Nothing is left out without saying so.
pub fn approval(wait: &Wait, all: bool) -> String {
    let title = match &wait.step {
        Some(step) => format!("Step {step} waits for approval of exactly this:"),
        None => format!("The policy leaves these grants to you:\n{}", asks(&wait.grants)),
    };
    let shown =
        wait.shown.iter().map(|line| match line.char_indices().nth(MAX_SHOWN_CHARS).filter(|_| !all) {
            Some((cut, _)) => format!(
                "\n  {}… ({} more bytes, which `show --all` prints)",
                spelt_out(&line[..cut]),
                line.len() - cut
            ),
            None => format!("\n  {}", spelt_out(line)),
        });
    title + &shown.collect::<String>()
}

/// Shows a person what an answer would be for.
pub fn present(view: &RunView, wait: &Wait) {
    for (name, value) in &view.inputs {
        note(&format!("The input {name} is {}", spelt_out(&value.to_string())));
    }
    note(&approval(wait, true));
}

pub fn next(view: &RunView, all: bool) -> Option<String> {
    let id = &view.run.id;
    let mut advice: Vec<String> = view
        .waiting_on
        .iter()
        .take(if all { usize::MAX } else { MAX_WAITS })
        .map(|wait| for_wait(view, wait, all))
        .collect();
    advice.dedup();
    let unattended =
        !view.steps.iter().any(|step| step.status == Status::Running && !step.orphaned && step.attempts > 0);
    let undo_failed = view.waiting_on.iter().any(|wait| wait.kind == WaitKind::Undo);
    let undone = if view.steps.iter().any(|step| step.undone) { " and not undone" } else { "" };
    let file = view.state_file.as_deref().map(|file| one_line(&shlex::try_quote(file).unwrap_or_default()));
    advice.extend(match view.run.status { _ if undo_failed => None,
Status::Pending | Status::Running | Status::Failed if unattended && let Some(file) = file => Some(format!("To go on:\n  stepwell check {file}")),
        Status::Succeeded if view.run.dry_run => Some("This was a dry run: no effect was sent, and no file outside its workspace was changed.".into()),
        Status::Failed => Some(format!("To see why, and to go on without repeating what is done{undone}:\n  stepwell logs {id}\n  stepwell retry {id} [--plan FILE]")),
        Status::Cancelled => Some(format!("To go on after all, without repeating what is done{undone}:\n  stepwell retry {id}")),
        Status::Pending | Status::Running if unattended => Some(format!("Unless a worker is running, go on with:\n  stepwell retry {id}")),
        _ => None,
    });
    (!advice.is_empty()).then(|| advice.join("\n"))
}

fn for_wait(view: &RunView, wait: &Wait, all: bool) -> String {
    let (id, which, summary) = (&view.run.id, &wait.id, one_line(&wait.summary));
    let step = shlex::try_quote(wait.step.as_deref().unwrap_or_default()).unwrap_or_default();
    match wait.kind {
        WaitKind::Approval => format!(
            "{}\nType one of:\n  stepwell approve {id} --id {which}\n  stepwell reject {id} --id {which}",
            approval(wait, all)
        ),
        WaitKind::Effect => {
            let several = view.waiting_on.iter().filter(|other| other.step == wait.step).nth(1).is_some();
            let resolve = format!(
                "stepwell resolve {id} {step}{}",
                if several { format!(" --id {which}") } else { String::new() }
            );
            let frozen = wait.live_sender.map(|pid| {
                format!("Process {pid}, which was sending it, is alive and may yet do so. End it first.\n")
            });
            frozen.unwrap_or_default()
                + &format!(
                    "Find out whether {summary} happened, then type one of:\n  {resolve} --applied [--response FILE]\n  {resolve} --not-applied"
                )
        }
        WaitKind::Divergence => {
            format!("Nothing new was sent. Once you have seen to the error of {step}:\n  stepwell retry {id}")
        }
        WaitKind::Restore => format!(
            "The run was restored from a backup, and may have gone further since. Find out, then type one of:\n  \
             stepwell resume {id}\n  stepwell skip {id} {step}\n  stepwell cancel {id} --no-undo"
        ),
        WaitKind::Key | WaitKind::File | WaitKind::Worker => format!("Step {step} waits: {summary}."),
        WaitKind::Timer => format!("Step {step} sleeps until {summary}."),
        WaitKind::Signal => format!("Step {step} waits for:\n  stepwell signal {id} {which} [JSON]"),
        WaitKind::Pause => format!("The run is paused. To go on:\n  stepwell resume {id}"),
        WaitKind::Halt => {
            "The operator has halted this. To go on:\n  stepwell halt --lift [--module MODULE]".into()
        }
        WaitKind::Undo => format!(
            "THE RUN IS ONLY PARTLY UNDONE: {step} failed, and nothing before it was undone. Type one of:\n  \
             stepwell retry {id} [--plan FILE]\n  stepwell skip {id} {step}    (leaves it as done, and undoes the rest)"
        ),
    }
}
