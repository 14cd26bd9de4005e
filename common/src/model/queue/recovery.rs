//! Decides what the queue does when its work on one base has come to a stop.

use std::fmt;
use std::time::Duration;

use crate::model::change::ChangeId;
use crate::{Error, ErrorKind};

/// A single run starts over at most this often in a row without a landing. Each try costs a suite run.
const MAX_TRIES: usize = 3;
/// After an error a watcher's pause doubles, up to this.
const MAX_PAUSE: Duration = Duration::from_mins(5);
/// When this many of a watcher's plans in a row are overtaken by a push to the base, a note says so.
const OVERTAKEN_TO_NOTE: usize = 3;

/// How the queue is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueMode {
    /// It finds what could land, and alters nothing.
    Preview,
    /// It lands what it can of the changes that are there, and ends.
    Land,
    /// It lands what is submitted in this clone, until its own submitter has an answer.
    Submit,
    /// It looks for new work this often, and lands it, until a signal comes.
    Watch(Duration),
}

/// Why the work on one base has stopped.
#[derive(Clone, Debug)]
pub enum Stop {
    /// Nothing is left to do.
    Done,
    /// A watcher has done enough work in one scratch repository.
    Worn,
    /// What has landed, or was refused, alters who is admitted or how the next trees are built or checked.
    StartOver,
    Stale(StaleReason),
    Failed(Error),
}

/// Why a plan that has passed can no longer land as it was tested.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StaleReason {
    BaseMoved,
    HeadMoved(ChangeId),
    NoLongerAdmitted(ChangeId),
    /// Another change that this one contains has joined the queue, and must land first.
    NewParent(ChangeId),
    /// A check has read its title or its description, and that has been edited since.
    TextEdited(ChangeId),
    /// It was tested on top of another plan, and gives another tree on the commits that this landed as.
    TreeDiffers,
}

/// What the queue does after a [`Stop`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resumption {
    /// It ends, perhaps in an error.
    End(Option<Error>),
    /// It pins the base again, and starts from no conclusions.
    Again,
    /// The same in a new scratch repository.
    AgainInNewScratch,
    /// It shows the error, and tries again after the pause.
    WaitOut { error: Error, pause: Duration, needs_new_scratch: bool },
}

/// What the queue has been through, as far as that decides how it goes on.
#[derive(Debug, Default)]
pub struct Recovery {
    /// The queue has got as far as its first run, so the set-up was sound at some time.
    pub has_started: bool,
    pub has_token: bool,
    /// A change may have caused an error in the scratch repository, which a new one would show.
    pub has_new_suspect: bool,
    has_rebuilt: bool,
    tries: usize,
    errors_in_a_row: u32,
}

impl QueueMode {
    pub fn lands(self) -> bool {
        self != Self::Preview
    }

    pub fn is_watching(self) -> bool {
        matches!(self, Self::Watch(_))
    }

    /// Whether changes come and go while it works.
    pub fn takes_arrivals(self) -> bool {
        matches!(self, Self::Submit | Self::Watch(_))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Recovery {
    pub fn on_landing(&mut self) {
        self.tries = 0;
    }

    pub fn on_good_look(&mut self) {
        self.errors_in_a_row = 0;
    }

    pub fn is_failing(&self) -> bool {
        self.errors_in_a_row > 0
    }

    /// Counts a plan that a watcher had to give up. It tells whether that has become worth a note.
    pub fn on_overtaken(&mut self) -> bool {
        self.tries += 1;
        self.tries == OVERTAKEN_TO_NOTE
    }

    /// Counts an error, and returns the pause before a watcher that looks `every` so often tries again.
    pub fn on_error(&mut self, every: Duration) -> Duration {
        let pause = every.saturating_mul(1 << self.errors_in_a_row.min(5));
        self.errors_in_a_row += 1;
        pause.min(MAX_PAUSE.max(every))
    }

    /// `has_landed` tells whether this run has landed anything at all.
    pub fn after(&mut self, stop: Stop, mode: QueueMode, has_landed: bool) -> Resumption {
        let error = match stop {
            Stop::Done => return Resumption::End(None),
            Stop::Worn => return Resumption::AgainInNewScratch,
            Stop::StartOver => return Resumption::Again,
            Stop::Stale(_) if mode.takes_arrivals() => return Resumption::Again,
            Stop::Stale(reason) => return self.after_stale_plan(&reason, has_landed),
            Stop::Failed(error) => error,
        };
        let has_new_suspect = std::mem::take(&mut self.has_new_suspect);
        if error.kind == ErrorKind::Scratch && (has_new_suspect || !self.has_rebuilt) {
            self.has_rebuilt = true;
            return Resumption::AgainInNewScratch;
        }
        // Without a token, a forge's refusal is a mistake in the set-up.
        let is_outage =
            error.kind == ErrorKind::Remote || (error.kind == ErrorKind::Forge && self.has_token);
        match mode {
            _ if error.kind == ErrorKind::Interrupted => Resumption::End(Some(error)),
            QueueMode::Watch(every) if self.has_started || is_outage => Resumption::WaitOut {
                needs_new_scratch: matches!(error.kind, ErrorKind::Scratch | ErrorKind::State),
                pause: self.on_error(every),
                error,
            },
            _ => Resumption::End(Some(error)),
        }
    }

    fn after_stale_plan(&mut self, reason: &StaleReason, has_landed: bool) -> Resumption {
        self.tries += 1;
        if self.tries < MAX_TRIES {
            return Resumption::Again;
        }
        let what = if has_landed { "nothing more" } else { "nothing" };
        Resumption::End(Some(Error::landing(
            format!("{what} has landed: {reason} during the last of {MAX_TRIES} tries"),
            "run the queue again, or keep it going with --watch",
        )))
    }
}

impl fmt::Display for StaleReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BaseMoved => write!(f, "the base has moved"),
            Self::HeadMoved(id) => write!(f, "the head of {} has moved", id.label()),
            Self::NoLongerAdmitted(id) => write!(f, "{} is no longer admitted", id.label()),
            Self::NewParent(id) => write!(f, "a change that {} contains has arrived", id.label()),
            Self::TextEdited(id) => {
                write!(f, "the title or the description of {} has been edited", id.label())
            }
            Self::TreeDiffers => {
                write!(f, "the plan's tree has changed with what landed before it")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WATCH: QueueMode = QueueMode::Watch(Duration::from_secs(30));

    fn pause_after(recovery: &mut Recovery, error: Error) -> Option<u64> {
        match recovery.after(Stop::Failed(error), WATCH, false) {
            Resumption::WaitOut { pause, .. } => Some(pause.as_secs()),
            _ => None,
        }
    }

    #[test]
    fn a_watcher_ends_only_for_a_mistake_in_its_set_up_or_a_signal() {
        let recovery = &mut Recovery::default();
        assert_eq!(pause_after(recovery, Error::config("", "")), None);
        assert_eq!(pause_after(recovery, Error::forge("no token", "")), None);
        assert_eq!(pause_after(recovery, Error::remote("down", "")), Some(30));
        recovery.has_started = true;
        let pauses = [(); 5].map(|()| pause_after(recovery, Error::config("", "")).unwrap());
        assert_eq!(pauses, [60, 120, 240, 300, 300]);
        recovery.on_good_look();
        assert_eq!(pause_after(recovery, Error::forge("down", "")), Some(30));
        assert_eq!(pause_after(recovery, Error::new(ErrorKind::Interrupted, "", "")), None);
    }

    #[test]
    fn a_single_run_gives_up_after_three_stale_plans_that_land_nothing() {
        let recovery = &mut Recovery::default();
        let goes_on = |recovery: &mut Recovery| {
            recovery.after(Stop::Stale(StaleReason::BaseMoved), QueueMode::Land, false)
                == Resumption::Again
        };
        assert!(goes_on(recovery) && goes_on(recovery));
        recovery.on_landing();
        assert_eq!([(); 3].map(|()| goes_on(recovery)), [true, true, false]);
    }

    #[test]
    fn the_scratch_repository_is_rebuilt_once_and_again_for_each_new_suspect() {
        let recovery = &mut Recovery::default();
        let rebuilds = [false, true, false].map(|has_new_suspect| {
            recovery.has_new_suspect = has_new_suspect;
            let stop = Stop::Failed(Error::scratch("bad object"));
            recovery.after(stop, QueueMode::Land, false) == Resumption::AgainInNewScratch
        });
        assert_eq!(rebuilds, [true, true, false]);
    }
}
