//! Runs the user's command once for each event, in order, without ever holding up its caller.

use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use parking_lot::Mutex;

use super::capture::{pid_of, spawn};
use super::signals::TICK;

/// A command that takes longer is ended, so that the events behind it still get through.
const TIMEOUT: Duration = Duration::from_mins(1);
/// So many events may wait for their turn. Any more are dropped.
const BACKLOG: usize = 1_000;
/// At its end, a run waits this long for the events that are left.
const PATIENCE: Duration = Duration::from_secs(2);

/// A shell command, and the events that it has yet to be given.
pub struct Hook {
    script: String,
    sender: Option<SyncSender<String>>,
    backlog: Arc<Mutex<Receiver<String>>>,
    /// This says what went wrong with each command, and is closed when all are done.
    failures: Receiver<String>,
}

impl Hook {
    pub fn new(script: &str) -> Self {
        let (sender, backlog) = sync_channel::<String>(BACKLOG);
        let backlog = Arc::new(Mutex::new(backlog));
        let (report, failures) = channel();
        let own_script = script.to_owned();
        let own_backlog = backlog.clone();
        thread::spawn(move || {
            while let Ok(input) = { own_backlog.lock().recv() } {
                if let Err(error) = start(&own_script, &input).and_then(finish) {
                    _ = report.send(error.to_string());
                }
            }
        });
        Self { script: script.to_owned(), sender: Some(sender), backlog, failures }
    }

    /// Tells whether there was room for `input`.
    pub fn send(&self, input: String) -> bool {
        self.sender.as_ref().is_some_and(|sender| sender.try_send(input).is_ok())
    }

    /// Says what has gone wrong since this was last asked.
    pub fn take_failures(&self) -> Vec<String> {
        self.failures.try_iter().collect()
    }

    /// Gives the commands a moment to end, and says what has gone wrong. Those that have not begun by then are
    /// started at once, and outlive this process.
    pub fn close(mut self) -> Vec<String> {
        self.sender = None;
        let end = Instant::now() + PATIENCE;
        let mut failures = Vec::new();
        while let Ok(failure) =
            self.failures.recv_timeout(end.saturating_duration_since(Instant::now()))
        {
            failures.push(failure);
        }
        for input in self.backlog.lock().try_iter() {
            failures.extend(start(&self.script, &input).err().map(|error| error.to_string()));
        }
        failures
    }
}

/// The input is a file, so that a command which never reads it blocks nobody.
fn start(script: &str, input: &str) -> io::Result<Child> {
    let mut file = tempfile::tempfile()?;
    writeln!(file, "{input}")?;
    file.rewind()?;
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdin(file).stdout(Stdio::null()).stderr(Stdio::null());
    spawn(command.process_group(0))
}

fn finish(mut child: Child) -> io::Result<()> {
    let began = Instant::now();
    while began.elapsed() < TIMEOUT {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(io::Error::other(format!("it ended with {status}"))),
            None => thread::sleep(TICK),
        }
    }
    killpg(pid_of(&child), Signal::SIGKILL)?;
    child.wait()?;
    Err(io::Error::other("it was stopped after a minute"))
}
