//! Runs one command of a check in its own process group, streams its output, and ends the group.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::bubblewrap::{Bubblewrap, Request, Role};
use super::capture::{pid_of, read_ready, spawn};
use super::exit::Exit;
use super::marker::{Marker, end_groups};
use super::signals;
use super::slirp::SlirpPrograms;

/// A running command.
pub struct Job {
    leader: Leader,
    /// This pipe carries standard output and error together. It is `None` once closed.
    output: [Option<PipeReader>; 1],
}

/// The process whose end is the job's end.
enum Leader {
    Child(Child),
    /// The child is bubblewrap, and the command runs inside it.
    Sandbox(Child, Bubblewrap),
    /// The command runs in another job's sandbox, and ends with that at the latest.
    Guest(Request),
}

impl Job {
    pub fn start(command: Command, marker: &Marker) -> io::Result<Self> {
        let (child, output) = spawn_with_output(command, marker)?;
        Ok(Self { leader: Leader::Child(child), output: [Some(output)] })
    }

    /// Starts `argv` in the sandbox that `bubblewrap` makes from `options`. With `slirp`, the network that
    /// those share is not the host's.
    pub fn start_in_sandbox(
        bubblewrap: &Path,
        slirp: Option<&SlirpPrograms>,
        options: &[OsString],
        argv: &[&OsStr],
        role: Role,
        marker: &Marker,
    ) -> io::Result<Self> {
        let command = match slirp {
            Some(slirp) => slirp.in_new_namespace(bubblewrap),
            None => Command::new(bubblewrap),
        };
        let (command, mut sandbox) = Bubblewrap::command(command, argv, role)?;
        let (mut child, output) = spawn_with_output(command, marker)?;
        // Until it has its options, bubblewrap does nothing.
        match slirp.map_or(Ok(None), |slirp| slirp.connect(&mut child)) {
            Ok(connected) => sandbox.slirp = connected,
            Err(error) => {
                _ = child.kill();
                _ = child.wait();
                return Err(error);
            }
        }
        sandbox.send_options(options);
        Ok(Self { leader: Leader::Sandbox(child, sandbox), output: [Some(output)] })
    }

    /// Starts `argv` in this job's sandbox. Returns `None` unless the job is a service in one.
    pub fn start_beside(&self, argv: &[OsString]) -> Option<io::Result<Self>> {
        let Leader::Sandbox(_, sandbox) = &self.leader else { return None };
        let guest =
            |(request, output)| Self { leader: Leader::Guest(request), output: [Some(output)] };
        Some(sandbox.shell.as_ref()?.request(argv).map(guest))
    }

    /// Ends the job's group, and all that has `marker`. It fails only if `log` cannot be written.
    pub fn end(mut self, marker: Option<&Marker>, log: &mut dyn Write) -> io::Result<()> {
        let inner = match &mut self.leader {
            Leader::Child(_) => None,
            Leader::Sandbox(_, sandbox) => sandbox.group(),
            Leader::Guest(_) => return self.drain(log),
        };
        let mut logged = Ok(());
        let mut pause = signals::TICK / 20;
        end_groups(marker, self.group().into_iter().chain(inner), || {
            // A process that is shutting down must not block on a full pipe.
            if let Err(error) = self.copy_for(pause, log) {
                logged = Err(error);
            }
            pause = signals::TICK.min(pause * 2);
        });
        let _ = self.ended();
        self.drain(log)?;
        logged
    }

    pub(super) fn group(&self) -> Option<Pid> {
        match &self.leader {
            Leader::Child(child) | Leader::Sandbox(child, _) => Some(pid_of(child)),
            Leader::Guest(_) => None,
        }
    }

    /// Tells how the command ended, if it has.
    pub fn ended(&mut self) -> io::Result<Option<Exit>> {
        match &mut self.leader {
            Leader::Child(child) => exit_of(child),
            Leader::Sandbox(child, sandbox) => Ok(exit_of(child)?.map(|it| sandbox.interpret(it))),
            Leader::Guest(request) => Ok(request.ended()),
        }
    }

    pub fn copy_output(&mut self, log: &mut dyn Write) -> io::Result<()> {
        // Closed output usually means that the exit is a moment away.
        let timeout = if self.output[0].is_some() { signals::TICK } else { signals::TICK / 20 };
        self.copy(timeout, log).map(drop)
    }

    fn copy(&mut self, timeout: Duration, log: &mut dyn Write) -> io::Result<bool> {
        read_ready(&mut self.output, timeout, |_, bytes| log.write_all(bytes))
    }

    fn copy_for(&mut self, duration: Duration, log: &mut dyn Write) -> io::Result<()> {
        let start = Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.copy(left, log)?;
        }
        Ok(())
    }

    /// Copies what is in the pipe. It gives up in the end, since a writer that escaped both the
    /// group and the marker may never stop.
    pub fn drain(&mut self, log: &mut dyn Write) -> io::Result<()> {
        const READS_TO_EMPTY_A_PIPE: usize = 64;
        for _ in 0..READS_TO_EMPTY_A_PIPE {
            if !self.copy(Duration::ZERO, log)? {
                break;
            }
        }
        Ok(())
    }
}

fn spawn_with_output(mut command: Command, marker: &Marker) -> io::Result<(Child, PipeReader)> {
    let (reader, writer) = io::pipe()?;
    marker.apply_to(&mut command);
    let child = spawn(command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer))?;
    Ok((child, reader))
}

fn exit_of(child: &mut Child) -> io::Result<Option<Exit>> {
    Ok(child.try_wait()?.map(|status| {
        let signalled = || Exit::Signalled(status.signal().unwrap_or_default());
        status.code().map_or_else(signalled, Exit::Exited)
    }))
}
