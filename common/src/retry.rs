//! Tells the time, and paces retries and the requests that are in no hurry.

use std::time::{Duration, Instant, UNIX_EPOCH};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::Result;
use crate::process::signals;

const PAUSES: ExponentialBuilder = doubling(Duration::from_secs(1)).with_max_times(2);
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

/// Describes pauses that start at `first`, and double without end.
pub const fn doubling(first: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).without_max_delay().without_max_times()
}

/// The retries of one call to a remote: the pauses that are left, and how many have been taken.
pub struct RetryPolicy {
    pauses: ExponentialBackoff,
    retries: usize,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self { pauses: PAUSES.build(), retries: 0 }
    }
}

impl RetryPolicy {
    /// Tells `announce` the pause, and sleeps. Returns false at once if no retry is left.
    pub fn pause(&mut self, announce: impl FnOnce(Duration)) -> Result<bool> {
        let Some(pause) = self.pauses.next() else { return Ok(false) };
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
        if next > now {
            return false;
        }
        self.spent_until = Some(next);
        true
    }
}
