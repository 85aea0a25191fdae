//! The `stepwell:step` world.

use wasmtime::component::{HasSelf, Linker};

use self::stepwell::step::{context, script, tools, types};
use super::guest::Guest;
use crate::error::{Code, Error};
use crate::journal::Pending;
use crate::model::effect::{Answer, Call, ToolCall};
use crate::model::state;

wasmtime::component::bindgen!({
    world: "runner",
    imports: { "stepwell:step/tools.call": async | trappable, default: trappable },
    exports: { default: async },
});

const MAX_METRICS: usize = 1000;

/// Interfaces that the guest's state implements itself.
pub type Own = HasSelf<Guest>;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    Runner::add_to_linker::<_, Own>(linker, |guest| guest)
}

/// A guest's code goes in a field of its own, so that it can never pass for one of the host's.
pub fn own_error(failure: types::Failure) -> state::Failure {
    let code = format!("{:.100}", failure.code);
    let error = Error::new(Code::StepError, format!("{code}: {:.8000}", failure.message));
    state::Failure {
        error: Error { step_code: Some(code.into()), ..error },
        retry: failure.retry,
        not_before_ms: 0,
    }
}

impl types::Host for Guest {}

impl script::Host for Guest {
    fn source(&mut self) -> wasmtime::Result<String> {
        Ok(self.journal.step().spec.script.clone().unwrap_or_default())
    }
}

impl context::Host for Guest {
    fn previous_error(&mut self) -> wasmtime::Result<Option<types::Failure>> {
        Ok(self.journal.previous_error().map(|error| {
            let message =
                error.message.strip_prefix(&format!("{}: ", error.code)).unwrap_or(&error.message).to_owned();
            types::Failure { code: error.code, message, retry: true }
        }))
    }

    fn progress(&mut self, fraction: f64, message: String) -> wasmtime::Result<()> {
        self.journal.progress(fraction, &message);
        Ok(())
    }

    fn metric(&mut self, name: String, value: f64) -> wasmtime::Result<()> {
        let invalid =
            |cause: &str| Error::new(Code::OutputInvalid, format!("the metric `{name:.100}` {cause}")).into();
        if !value.is_finite() {
            return Err(invalid("is not a finite number"));
        }
        if name.len() > 256 || (self.metrics.len() == MAX_METRICS && !self.metrics.contains_key(&name)) {
            return Err(invalid(&format!(
                "is past the limit of {MAX_METRICS} metrics with names of 256 bytes"
            )));
        }
        self.metrics.insert(name, value);
        Ok(())
    }
}

impl tools::Host for Guest {
    async fn call(
        &mut self,
        name: String,
        argument: Option<String>,
        stdin: Vec<u8>,
    ) -> wasmtime::Result<Result<tools::Reply, tools::CallError>> {
        let call = Call::Tool(ToolCall { name, argument, stdin });
        if call.size() > self.journal.limits.request.bytes() {
            return Err(self.journal.limits.exceeded(Code::RequestLimit).into());
        }
        let exchange = self.journal.call(call, Default::default())?;
        self.journal.wait(&[Pending::Answer(exchange.clone())], true).await?;
        Ok(match exchange.revealed().as_ref().map(|revealed| &*revealed.answer) {
            Some(Answer::Tool(reply)) => Ok(tools::Reply {
                exit_code: reply.exit_code,
                stdout: reply.stdout.clone(),
                stderr: reply.stderr.clone(),
            }),
            Some(Answer::Denied(why)) => Err(tools::CallError::Denied(why.clone())),
            Some(Answer::NotStarted(why)) => Err(tools::CallError::Refused(why.clone())),
            // Only a call that is harmless to repeat gets this far, and a new attempt repeats it.
            Some(Answer::Lost(why)) => return Err(Error::new(Code::Exit, why).into()),
            _ => return Err(Error::internal("a tool's call has no answer of a tool").into()),
        })
    }
}
