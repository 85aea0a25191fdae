//! The `stepwell:step` world.

use wasmtime::component::{HasSelf, Linker};

use self::stepwell::step::{context, tools, types};
use super::guest::Guest;
use crate::error::{Code, Error};
use crate::ledger::Denial;
use crate::model::state;

wasmtime::component::bindgen!({
    world: "step",
    imports: { "stepwell:step/tools.call": async | trappable, default: trappable },
    exports: { default: async },
});

const MAX_METRICS: usize = 1000;

/// Interfaces that the guest's state implements itself.
pub type Own = HasSelf<Guest>;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    Step::add_to_linker::<_, Own>(linker, |guest| guest)
}

/// A guest's code goes in a field of its own, so that it can never pass for one of the host's.
pub fn own_error(failure: types::Failure) -> state::Failure {
    let code = format!("{:.100}", failure.code);
    let error = Error::new(Code::StepError, format!("{code}: {:.8000}", failure.message));
    state::Failure { error: Error { step_code: Some(code.into()), ..error }, retry: failure.retry }
}

impl types::Host for Guest {}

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
        _: Option<String>,
        _: Vec<u8>,
    ) -> wasmtime::Result<Result<tools::Reply, tools::CallError>> {
        let reason = format!("the step has no grant for the tool `{name:.100}`");
        self.journal.deny(Denial {
            request: format!("tool {name:.100}"),
            reason: reason.clone(),
            grant: None,
        });
        Ok(Err(tools::CallError::Denied(reason)))
    }
}
