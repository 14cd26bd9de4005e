//! The merge queue: it admits changes, finds what passes, lands that, and tells the forge.
//!
//! `model::machine` decides what to test, land and hold back. The modules here do its I/O.

mod admission;
mod comments;
mod driver;
mod from_report;
mod holds;
mod intake;
mod land;
mod new_tests;
mod notify;
mod obstacles;
mod outcome;
mod past_landings;
mod pause;
mod runs;
mod sweep;
mod trees;
mod watch;

use parking_lot::Mutex;

use self::driver::{Memory, Stop};
pub use self::intake::QueueRequest;
pub use self::outcome::{Effort, QueueResult};
pub use self::pause::{PauseResult, set_pause};
pub use self::runs::{RunEnd, RunEvent, RunInfo};
pub use self::sweep::{Pair, SweepResult, sweep};
pub use self::watch::{LiveQueue, Update, watch};
use super::Invocation;
use crate::events::Note;
use crate::{Error, Result};

/// How many times in a row to start over when the base or a head moves. Each attempt costs a suite run.
const MAX_PLANS: usize = 3;

/// Takes one list of changes, and runs the queue until nothing is left to do. If the base, a head or an
/// admission changes before a push, it starts over with no conclusion carried along.
pub fn queue(invocation: &Invocation<'_>, request: &QueueRequest) -> Result<QueueResult> {
    let memory = Mutex::new(Memory::default());
    invocation.attempt(request.check.source.offline, |workspace| {
        if let Some(saved) = &request.report {
            return from_report::queue(workspace, request, saved);
        }
        let memory = &mut *memory.lock();
        let mut plans = 1;
        let mut last: Option<QueueResult> = None;
        loop {
            let landed_before = memory.outcome.landed;
            let ended = driver::drive(workspace, request, memory, None, |driver| {
                let stop = driver.run_to_rest().err();
                (driver.finish(matches!(stop, None | Some(Stop::Failed(_)))), stop)
            });
            let (result, stop) = match (ended, last) {
                (Ok(ended), _) => ended,
                // What has landed must be reported, whatever goes wrong afterwards.
                (Err(error), Some(last)) if last.landed.is_some() => {
                    (last, Some(Stop::Failed(error)))
                }
                (Err(error), _) => return Err(error),
            };
            if result.landed != landed_before {
                plans = 0;
            }
            match stop {
                None => return Ok(result),
                Some(Stop::Failed(error)) => return Ok(result.failed(error)),
                Some(Stop::StartOver) => {}
                Some(Stop::Stale(reason)) if plans < MAX_PLANS => {
                    workspace.observer.note(Note::PlanningAgain(&reason));
                }
                Some(Stop::Stale(reason)) => {
                    let what = if result.landed.is_some() { "nothing more" } else { "nothing" };
                    return Ok(result.failed(Error::landing(
                        format!("{what} has landed: {reason} during the last of {MAX_PLANS} tries"),
                        "run the queue again, or keep it going with --watch",
                    )));
                }
            }
            last = Some(result);
            plans += 1;
        }
    })
}
