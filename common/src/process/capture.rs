//! Runs a helper program to its end, unless the run is cancelled or the program hangs.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::marker::mark_helper;
use super::signals;
use super::silence::Silence;

/// Runs `command` and collects its output. The child stays in our process group, so that it can ask
/// for a password on the terminal. Cancellation ends it and gives `ErrorKind::Interrupted`, and too long
/// a silence gives `ErrorKind::TimedOut`.
pub fn capture(command: &mut Command, input: Vec<u8>) -> io::Result<Output> {
    mark_helper(command);
    let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    let mut child = spawn(command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    if let Some(mut stdin) = child.stdin.take() {
        // A child that stops reading says why in its exit status.
        thread::spawn(move || stdin.write_all(&input));
    }
    let [stdout, stderr] = collect(&mut child).inspect_err(|_| end(&mut child))?;
    Ok(Output { status: child.wait()?, stdout, stderr })
}

#[expect(clippy::disallowed_methods, reason = "the one place that starts a process")]
pub(super) fn spawn(command: &mut Command) -> io::Result<Child> {
    command.spawn()
}

pub(super) fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

fn collect(child: &mut Child) -> io::Result<[Vec<u8>; 2]> {
    let mut pipes =
        [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)]
            .map(|pipe| pipe.map(PipeReader::from));
    let mut output = [Vec::new(), Vec::new()];
    let mut exited = false;
    let mut silence = Silence::of(child.id());
    let mut pause = Duration::from_micros(50);
    loop {
        if signals::signal().is_some() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let mut waited = signals::TICK;
        if pipes.iter().all(Option::is_none) {
            // The exit is usually a moment away.
            if child.try_wait()?.is_some() {
                return Ok(output);
            }
            thread::sleep(pause);
            waited = pause;
            pause = signals::TICK.min(pause * 2);
        } else if read_ready(&mut pipes, waited, |pipe, bytes| output[pipe].write_all(bytes))? {
            silence.end();
            continue;
        } else if exited {
            // A lingering grandchild, such as ssh's control master, may hold a pipe open for good.
            return Ok(output);
        } else {
            exited = child.try_wait()?.is_some();
        }
        if !exited && silence.is_too_long_after(waited) {
            silence.end_descendants();
            return Err(io::ErrorKind::TimedOut.into());
        }
    }
}

/// Waits up to `timeout` for any open pipe, and reads once from each that is ready. A pipe at its
/// end is closed. Returns whether any was ready.
pub(super) fn read_ready(
    pipes: &mut [Option<PipeReader>],
    timeout: Duration,
    mut sink: impl FnMut(usize, &[u8]) -> io::Result<()>,
) -> io::Result<bool> {
    let mut polled: Vec<PollFd<'_>> =
        pipes.iter().flatten().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    let timeout = PollTimeout::try_from(timeout).map_err(io::Error::other)?;
    if let Err(error) = poll(&mut polled, timeout)
        && error != Errno::EINTR
    {
        return Err(error.into());
    }
    let ready: Vec<bool> = polled.iter().map(|pipe| pipe.any() == Some(true)).collect();

    let mut buffer = [0; 64 * 1024];
    let open = pipes.iter_mut().enumerate().filter(|(_, pipe)| pipe.is_some());
    for ((index, pipe), _) in open.zip(&ready).filter(|(_, ready)| **ready) {
        match pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut buffer))? {
            0 => *pipe = None,
            length => sink(index, &buffer[..length])?,
        }
    }
    Ok(ready.contains(&true))
}

/// Sends TERM before KILL, which lets git remove its lock files.
fn end(child: &mut Child) {
    let start = Instant::now();
    if matches!(child.try_wait(), Ok(None)) {
        let _ = kill(pid_of(child), Signal::SIGTERM);
    }
    while matches!(child.try_wait(), Ok(None)) && start.elapsed() < Duration::from_secs(1) {
        thread::sleep(signals::TICK);
    }
    let _ = child.kill();
    let _ = child.wait();
}
