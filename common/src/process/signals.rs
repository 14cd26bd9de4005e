//! Turns signals into errors, so that every guard's `Drop` still runs, and lets one run of a check
//! be stopped while the others go on.

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::{Error, ErrorKind, Result};

/// No wait goes longer than this without looking for a signal.
pub const TICK: Duration = Duration::from_millis(20);

static FIRST_SIGNAL: AtomicI32 = AtomicI32::new(0);
static SIGNALS_SEEN: AtomicUsize = AtomicUsize::new(0);

/// Cleaning up may keep a cancelled run alive for this long.
const GRACE: Duration = Duration::from_secs(30);

thread_local! {
    static DEFERRED_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn listen() -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    thread::spawn(move || {
        for signal in signals.forever() {
            if SIGNALS_SEEN.fetch_add(1, Ordering::SeqCst) == 0 {
                FIRST_SIGNAL.store(signal, Ordering::SeqCst);
            }
        }
    });
    Ok(())
}

/// Returns the signal that cancelled this run.
pub fn signal() -> Option<i32> {
    let is_deferred = DEFERRED_SINCE.get().is_some_and(|at| at.elapsed() < GRACE) && !is_repeated();
    Some(FIRST_SIGNAL.load(Ordering::SeqCst)).filter(|&signal| signal != 0 && !is_deferred)
}

/// Lets `clean_up` run commands in a cancelled run, for a while or until a second signal.
pub fn defer<T>(clean_up: impl FnOnce() -> T) -> T {
    let before = DEFERRED_SINCE.replace(Some(Instant::now()));
    let result = clean_up();
    DEFERRED_SINCE.set(before);
    result
}

/// Tells whether a second signal has come, after which nothing gets a grace period.
pub fn is_repeated() -> bool {
    SIGNALS_SEEN.load(Ordering::SeqCst) > 1
}

pub fn check() -> Result<()> {
    signal().map_or(Ok(()), |signal| Err(interrupted(format!("interrupted by signal {signal}"))))
}

fn interrupted(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Interrupted, message, "run the command again")
}

pub fn sleep(duration: Duration) -> Result<()> {
    Cancel::default().sleep(duration)
}

/// A switch that stops the checks that were given it. A signal stops them too.
#[derive(Default)]
pub struct Cancel {
    is_cancelled: AtomicBool,
    has_work: AtomicBool,
}

impl Cancel {
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
    }

    /// Notes that a check has begun which this may stop.
    pub fn note_work(&self) {
        self.has_work.store(true, Ordering::SeqCst);
    }

    pub fn has_work(&self) -> bool {
        self.has_work.load(Ordering::SeqCst)
    }

    /// Fails if the work should stop.
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled.load(Ordering::SeqCst) {
            Err(interrupted("the check was stopped"))
        } else {
            check()
        }
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.check()?;
            thread::sleep(left.min(TICK));
        }
        self.check()
    }
}
