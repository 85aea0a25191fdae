//! What typing the same `stepwell run` again means.

use super::state::State;

const RECENT_MS: i64 = 3_600_000;

/// The latest run of a plan's name with the same inputs.
#[derive(Clone, Copy, Debug)]
pub struct Earlier {
    pub state: State,
    pub same_text: bool,
    /// Its modules' names still lead to the same digests.
    pub same_modules: bool,
    /// It has an applied or unknown effect.
    pub has_effects: bool,
    /// It was started by `run`, and that caller has not reported its success.
    pub untold: bool,
    /// Its caller is alive, or a worker that is alive has one of its steps.
    pub attended: bool,
    pub idle_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rerun {
    /// Wait for it, or report it.
    Join,
    /// Retry it.
    Continue,
    /// Only a person can choose between a retry and a new run.
    Ask,
    New,
    /// Cancel it, so that no worker takes it up beside the new run.
    Replace,
}

pub fn decide(earlier: &Earlier) -> Rerun {
    let recent = earlier.idle_ms < RECENT_MS;
    let interrupted =
        earlier.state.is_active() && earlier.state != State::Sleeping && earlier.untold && !earlier.attended;
    let resumable = earlier.same_text && earlier.same_modules && recent;
    match earlier.state {
        State::Succeeded if earlier.same_text && earlier.untold && (recent || earlier.attended) => {
            Rerun::Join
        }
        State::Succeeded => Rerun::New,
        State::Failed if resumable => Rerun::Continue,
        _ if interrupted && resumable => Rerun::Join,
        state if earlier.same_text && !interrupted && !state.is_final() => Rerun::Join,
        _ if earlier.has_effects => Rerun::Ask,
        _ if interrupted => Rerun::Replace,
        _ => Rerun::New,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_with_effects_is_never_repeated_unless_it_succeeded() {
        for state in State::BY_URGENCY.into_iter().chain([State::Cancelled]) {
            for bits in 0..32 {
                let bit = |n: u32| bits >> n & 1 == 1;
                let earlier = Earlier {
                    state,
                    same_text: bit(0),
                    same_modules: bit(1),
                    has_effects: true,
                    untold: bit(2),
                    attended: bit(3),
                    idle_ms: if bit(4) { RECENT_MS } else { 0 },
                };
                assert!(!matches!(decide(&earlier), Rerun::New | Rerun::Replace), "{earlier:?}");
            }
        }
    }
}
