//! Running a binary, and reading what it said.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

pub struct Invocation {
    pub command: Command,
    pub(super) root: PathBuf,
    pub(super) input: Option<Vec<u8>>,
}

impl Invocation {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// From the world's root.
    pub fn in_folder(mut self, folder: &str) -> Self {
        self.command.current_dir(self.root.join(folder));
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = Some(input.into());
        self
    }

    pub fn spawn(mut self) -> Running {
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        let mut child = self
            .command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        if let Some(input) = self.input {
            // It may refuse the input before it has read it all.
            _ = child.stdin.take().unwrap().write_all(&input);
        }
        Running { child, root: self.root }
    }

    #[track_caller]
    pub fn run(self) -> Ran {
        self.spawn().wait()
    }
}

pub struct Running {
    pub child: Child,
    root: PathBuf,
}

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(self) -> Ran {
        let output = finish(self.child);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            root: self.root,
        }
    }
}

pub struct Ran {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    root: PathBuf,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Exit 2, with `cause` in what standard error says and a remedy after it.
    #[track_caller]
    pub fn refuses(self, cause: &str) -> Self {
        let ran = self.exits(2);
        assert!(ran.stderr.contains(cause) && ran.stderr.contains("\nremedy "), "{}", ran.stderr);
        ran
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    /// One key of every change, as an array.
    #[track_caller]
    pub fn each(&self, key: &str) -> Value {
        self.report()["changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|change| change[key].clone())
            .collect()
    }

    /// All that was printed, with what differs from run to run replaced, for a snapshot.
    pub fn transcript(&self) -> String {
        let mut text = format!("{}{}exit {}", self.stderr, self.stdout, self.code.unwrap_or(-1));
        text = text.replace(self.root.to_str().unwrap(), "$ROOT");
        for (pattern, stand_in) in [
            (r"\$ROOT/state/[^/]+/(logs|verdicts|held)/\S+\.log", "[log]"),
            (r"\$ROOT/state/[^/]+", "[state]"),
            (r"\b\d+\.\ds\b", "[time]"),
            (r#""seconds": [\d.]+"#, r#""seconds": [time]"#),
            (r#""peak_memory_bytes": \w+"#, r#""peak_memory_bytes": [bytes]"#),
        ] {
            text = regex::Regex::new(pattern).unwrap().replace_all(&text, stand_in).into_owned();
        }
        text
    }
}

/// No command of a test comes near this, even on a busy machine. It keeps a broken test from hanging.
const COMMAND_DEADLINE: Duration = Duration::from_mins(10);

/// Waits for `child`, and collects those of its outputs that are piped.
#[track_caller]
pub fn finish(child: Child) -> Output {
    let pid = Pid::from_raw(child.id().cast_signed());
    let (sender, receiver) = channel();
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let Ok(output) = receiver.recv_timeout(COMMAND_DEADLINE) else {
        _ = kill(pid, Signal::SIGKILL);
        panic!("a command did not end within {COMMAND_DEADLINE:?}");
    };
    output.unwrap()
}

/// Returns all that the terminal is sent. `watch` is shown all that there is so far, whenever more comes.
pub fn watch_terminal(invocation: Invocation, columns: u16, mut watch: impl FnMut(&str)) -> String {
    let size = Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size, None).unwrap();
    let mut command = invocation.env("TERM", "xterm").command;
    command.stdout(terminal.slave.try_clone().unwrap()).stderr(terminal.slave);
    let child = command.spawn().unwrap();
    drop(command);
    let finished = std::thread::spawn(move || finish(child));
    let mut screen = File::from(terminal.master);
    let mut shown = Vec::new();
    let mut more = [0; 4096];
    // On Linux its end is an error.
    while let Ok(length @ 1..) = screen.read(&mut more) {
        shown.extend(&more[..length]);
        watch(&String::from_utf8_lossy(&shown));
    }
    finished.join().unwrap();
    String::from_utf8_lossy(&shown).replace("\r\n", "\n")
}

/// The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
