//! Tells the time, and paces retries and the requests that are in no hurry.

use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::Result;
use crate::process::signals;

const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];
/// A [`Budget`] allows one use in this time on average, which stays well within the forges' rate limits.
const BUDGET_INTERVAL: Duration = Duration::from_secs(6);
/// So many uses may be saved up.
const MAX_SAVED: u32 = 20;

/// The time since 1970.
pub fn unix_time() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The time since 1970, in milliseconds.
pub fn unix_millis() -> u64 {
    unix_time().as_millis() as u64
}

/// A count of the retries so far, which decides the next pause and when to give up.
#[derive(Default)]
pub struct RetryPolicy {
    retries: usize,
}

impl RetryPolicy {
    /// Tells `announce` the pause, and sleeps. Returns false at once if no retry is left.
    pub fn pause(&mut self, announce: impl FnOnce(Duration)) -> Result<bool> {
        let Some(&pause) = PAUSES.get(self.retries) else { return Ok(false) };
        self.retries += 1;
        announce(pause);
        signals::sleep(pause).map(|()| true)
    }

    /// Counts the tries so far, including the first.
    pub fn tries(&self) -> usize {
        self.retries + 1
    }
}

/// An allowance for work on a forge that can as well be done a little later.
#[derive(Default)]
pub struct Budget {
    spent_until: Option<Instant>,
}

impl Budget {
    /// Takes one use, if there is one left.
    pub fn spend(&mut self) -> bool {
        let now = Instant::now();
        let earliest = now.checked_sub(BUDGET_INTERVAL * MAX_SAVED).unwrap_or(now);
        let next = self.spent_until.map_or(earliest, |spent| spent.max(earliest)) + BUDGET_INTERVAL;
        (next <= now).then(|| self.spent_until = Some(next)).is_some()
    }
}
