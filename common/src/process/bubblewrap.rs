//! Talks to a bubblewrap process: it hands over the options, learns whether the command ever ran, and
//! starts further commands in a service's sandbox.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Instant;

use bstr::ByteSlice;
use command_fds::{CommandFdExt, FdMapping};
use nix::fcntl::OFlag;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::Value;

use super::exit::Exit;
use super::signals;
use super::slirp::Slirp;

/// bubblewrap reads its options from descriptor 3, since they hold secrets, and reports on 4.
const OWN_OPTIONS: [&str; 4] = ["--args", "3", "--json-status-fd", "4"];

/// Through a shell, a program that is missing exits 127 as it does elsewhere.
const RUN: &str = r#"exec "$@""#;

/// bubblewrap cannot join a sandbox, so a service starts a shell beside itself. That reads commands
/// from descriptor 5 and writes their output to 6. With `&` they would all ignore SIGINT.
const RUN_WITH_SHELL: &str =
    r#"command -p setsid -f /bin/sh -s <&5 >&6 2>&6 && exec "$@" 5>&- 6>&-"#;

/// What a command in a sandbox is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It has a network, whatever the policy says.
    Download,
    /// Other commands will run beside it.
    Service,
    Other,
}

/// Our ends of the channels to one bubblewrap process.
pub(super) struct Bubblewrap {
    options: Option<PipeWriter>,
    status: UnixStream,
    /// What has been read from `status`: one JSON object to a line.
    reports: Vec<u8>,
    pub shell: Option<Shell>,
    /// This carries the sandbox's traffic, if it has a network of its own.
    pub slirp: Option<Slirp>,
}

/// The shell in a service's sandbox.
pub(super) struct Shell {
    control: UnixStream,
    output: PipeReader,
}

/// A command that a [`Shell`] has been asked to run.
pub(super) struct Request {
    control: UnixStream,
    reply: Vec<u8>,
    closed_at: Option<Instant>,
}

impl Bubblewrap {
    /// Completes `command`, which starts bubblewrap.
    pub fn command(
        mut command: Command,
        argv: &[&OsStr],
        role: Role,
    ) -> io::Result<(Command, Self)> {
        let ((their_options, options), (their_status, status)) = (io::pipe()?, UnixStream::pair()?);
        status.set_nonblocking(true)?;
        // What our own caller left open would be a way out of the sandbox.
        let blank = |number| Ok((number, OwnedFd::from(File::open("/dev/null")?)));
        let mut given: BTreeMap<_, _> = inherited().map(blank).collect::<io::Result<_>>()?;
        given.extend([(3, their_options.into()), (4, their_status.into())]);
        let mut shell = None;
        if role == Role::Service {
            let ((their_control, control), (output, their_output)) =
                (UnixStream::pair()?, io::pipe()?);
            control.set_nonblocking(true)?;
            given.extend([(5, their_control.into()), (6, their_output.into())]);
            shell = Some(Shell { control, output });
        }

        let script = if shell.is_some() { RUN_WITH_SHELL } else { RUN };
        command.env_clear().args(OWN_OPTIONS).args(["/bin/sh", "-c", script, "sh"]).args(argv);
        let given =
            given.into_iter().map(|(child_fd, parent_fd)| FdMapping { parent_fd, child_fd });
        command.fd_mappings(given.collect()).map_err(io::Error::other)?;
        Ok((
            command,
            Self { options: Some(options), status, reports: Vec::new(), shell, slirp: None },
        ))
    }

    pub fn send_options(&mut self, options: &[OsString]) {
        let fields = Vec::from_iter(options.iter().flat_map(|it| [it.as_bytes(), b"\0"])).concat();
        // A bubblewrap that stops reading says why in its output.
        _ = self.options.take().map(|mut pipe| pipe.write_all(&fields));
    }

    /// The process group of the sandbox's first process, which lives until all the others have ended.
    pub fn group(&mut self) -> Option<Pid> {
        Some(Pid::from_raw(self.reported("child-pid")?.try_into().ok()?))
    }

    /// bubblewrap exits 1 if it fails, as a check may. It reports an exit code only for the check.
    pub fn interpret(&mut self, exit: Exit) -> Exit {
        match exit {
            Exit::Exited(_) if self.reported("exit-code").is_none() => Exit::NoSandbox,
            exit => exit,
        }
    }

    fn reported(&mut self, key: &str) -> Option<i64> {
        // This fails once nothing more is waiting, and keeps what it has read.
        _ = self.status.read_to_end(&mut self.reports);
        let mut reports = self.reports.lines().flat_map(serde_json::from_slice::<Value>);
        reports.find_map(|report| report[key].as_i64())
    }
}

impl Shell {
    /// Returns the request, and the pipe that the command's output comes through.
    pub fn request(&self, argv: &[OsString]) -> io::Result<(Request, PipeReader)> {
        let words = shlex::bytes::try_join(argv.iter().map(|word| word.as_bytes()));
        // In a session of its own, the command's `kill 0` does not reach the shell.
        let end = b" </dev/null 5>&- 6>&-; echo $? >&5\n";
        let line = [b"command -p setsid ", &words.map_err(io::Error::other)?[..], end].concat();
        let mut control = self.control.try_clone()?;
        // If the shell has gone, the request ends without a reply.
        if let Err(error) = control.write_all(&line)
            && error.kind() == io::ErrorKind::WouldBlock
        {
            return Err(error);
        }
        Ok((Request { control, reply: Vec::new(), closed_at: None }, self.output.try_clone()?))
    }
}

impl Request {
    pub fn ended(&mut self) -> Option<Exit> {
        const LONGEST_REPLY: u64 = 4;
        let read = (&self.control).take(LONGEST_REPLY).read_to_end(&mut self.reply);
        let code = self.reply.strip_suffix(b"\n").and_then(|it| it.to_str().ok()?.parse().ok());
        if code.is_some() || read.is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock) {
            return code.map(Exit::Exited);
        }
        // The shell has gone. If the service took it along, that is the cause to report.
        let closed_at = self.closed_at.get_or_insert_with(Instant::now);
        (closed_at.elapsed() > 25 * signals::TICK)
            .then_some(Exit::Signalled(Signal::SIGKILL as i32))
    }
}

/// Lists our descriptors, past the standard three, that a child would inherit.
fn inherited() -> impl Iterator<Item = RawFd> {
    std::fs::read_dir("/proc/self/fdinfo").into_iter().flatten().filter_map(|info| {
        let info = info.ok()?.path();
        let number = info.file_name()?.to_str()?.parse().ok().filter(|number| *number > 2)?;
        let text = std::fs::read_to_string(&info).ok()?;
        let flags = text.lines().find_map(|line| line.strip_prefix("flags:"))?;
        let flags = OFlag::from_bits_retain(i32::from_str_radix(flags.trim(), 8).ok()?);
        (!flags.contains(OFlag::O_CLOEXEC)).then_some(number)
    })
}
