//! Plays the outside for one run of a case: gives the canned answers, and notes the effects.

use std::path::PathBuf;

use parking_lot::Mutex;

use super::cases::{Case, Effect, HttpAnswer, ToolAnswer};
use crate::authoring::embedded;
use crate::error::{Error, Result};
use crate::journal::Understudy;
use crate::model::effect::{Answer, Call, Request, Response, ToolCall, ToolReply};

#[derive(Default)]
pub struct Outside(Mutex<Script>);

#[derive(Default)]
struct Script {
    http: Vec<HttpAnswer>,
    tools: Vec<ToolAnswer>,
    /// Present if the step is to be interrupted: the files that change when it is.
    interruption: Option<Vec<(PathBuf, String)>>,
    fault: Option<Error>,
    seen: Seen,
}

#[derive(Default)]
pub struct Seen {
    pub effects: Vec<Effect>,
    pub interruptions: usize,
}

impl Outside {
    pub fn begin(&self, case: &Case, interruption: Option<Vec<(PathBuf, String)>>) {
        let (http, tools) = (case.http.clone(), case.tools.clone());
        *self.0.lock() = Script { http, tools, interruption, ..Script::default() };
    }

    pub fn end(&self) -> Result<Seen> {
        let Script { seen, fault, .. } = std::mem::take(&mut *self.0.lock());
        fault.map_or(Ok(seen), Err)
    }
}

impl Understudy for Outside {
    fn answer(&self, call: &Call, is_effect: bool) -> Option<Answer> {
        let script = &mut *self.0.lock();
        if is_effect {
            script.seen.effects.push(effect(call));
        }
        match call {
            Call::Http(request) => next(&mut script.http, |one| answers_request(one, request)).map(response),
            Call::Tool(tool) => next(&mut script.tools, |one| answers_tool(one, tool)).map(reply),
        }
    }

    fn interrupt_after(&self, _: &Call) -> bool {
        let script = &mut *self.0.lock();
        let Some(changes) = &mut script.interruption else { return false };
        if let Err(fault) = changes.drain(..).try_for_each(|(path, text)| embedded::write(&path, &text)) {
            script.fault = Some(fault);
        }
        script.seen.interruptions += 1;
        true
    }
}

/// Answers that fit the same call are used in order, and the last of them again and again.
fn next<T: Clone>(answers: &mut Vec<T>, fits: impl Fn(&T) -> bool) -> Option<T> {
    let first = answers.iter().position(&fits)?;
    Some(if answers[first + 1..].iter().any(fits) { answers.remove(first) } else { answers[first].clone() })
}

pub fn url_fits(pattern: &str, url: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == url, |start| url.starts_with(start))
}

fn answers_request(answer: &HttpAnswer, request: &Request) -> bool {
    answer.method.as_ref().is_none_or(|method| method.to_string() == request.method)
        && url_fits(&answer.url, &request.url)
}

fn answers_tool(answer: &ToolAnswer, call: &ToolCall) -> bool {
    answer.name == call.name && (answer.argument.is_none() || answer.argument == call.argument)
}

fn response(HttpAnswer { status, headers, body, json, .. }: HttpAnswer) -> Answer {
    let mut headers: Vec<_> = headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    if json.is_some() && headers.iter().all(|(name, _)| name != "content-type") {
        headers.push(("content-type".into(), "application/json".into()));
    }
    Answer::Response(Response {
        status: status.unwrap_or(200),
        headers: headers.into_iter().map(|(name, value)| (name, value.into_bytes().into())).collect(),
        body: json.map(|json| json.to_string()).or(body).unwrap_or_default().into_bytes(),
    })
}

fn reply(ToolAnswer { exit_code, stdout, stderr, .. }: ToolAnswer) -> Answer {
    Answer::Tool(ToolReply { exit_code, stdout: stdout.into_bytes(), stderr: stderr.into_bytes() })
}

fn effect(call: &Call) -> Effect {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    match call {
        Call::Http(Request { method, url, headers, body }) => Effect {
            method: Some(method.clone()),
            url: Some(url.clone()),
            headers: Some(headers.iter().map(|(name, value)| (name.clone(), text(value))).collect()),
            body: Some(text(body)),
            json: serde_json::from_slice(body).ok(),
            ..Effect::default()
        },
        Call::Tool(ToolCall { name, argument, stdin }) => Effect {
            tool: Some(name.clone()),
            argument: argument.clone(),
            stdin: Some(text(stdin)),
            ..Effect::default()
        },
    }
}
