//! An API token, which may come from a command that makes a new one when the old one has ended.

use std::process::Command;
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

use crate::process::{capture, signals, silence};
use crate::{Error, Result};

const FLAG: &str = "--token-command";

/// A token and the name of its source. Its clones share a renewal, and its `Debug` form hides the secret.
#[derive(Clone)]
pub struct Token {
    pub source: &'static str,
    secret: Arc<Mutex<String>>,
    command: Option<String>,
}

impl Token {
    /// Returns `None` if `text` is blank.
    pub fn parse(text: &str, source: &'static str) -> Result<Option<Self>> {
        let secret = secret_in(text, source)?;
        if secret.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self { source, secret: Arc::new(Mutex::new(secret)), command: None }))
    }

    pub fn of_command(command: &str) -> Result<Self> {
        let secret = Arc::new(Mutex::new(run(command)?));
        Ok(Self { source: FLAG, secret, command: Some(command.to_owned()) })
    }

    pub fn secret(&self) -> String {
        self.secret.lock().clone()
    }

    /// Replaces the secret that was `refused`, if a command made it. It tells whether there is another now.
    pub fn renew(&self, refused: &str) -> Result<bool> {
        let Some(command) = &self.command else { return Ok(false) };
        let mut secret = self.secret.lock();
        // Another thread may have met the same refusal first.
        if *secret == refused {
            *secret = run(command)?;
        }
        Ok(*secret != refused)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Token from {}", self.source)
    }
}

fn secret_in(text: &str, source: &str) -> Result<String> {
    let secret = text.trim();
    if !secret.chars().all(|c| c.is_ascii_graphic()) {
        return Err(Error::forge(
            format!("the token from {source} holds characters that no token has"),
            "have it give the token alone",
        ));
    }
    Ok(secret.to_owned())
}

/// Runs `command` without a shell. Neither its arguments nor its output reach an error, since any of
/// them may be a secret.
fn run(command: &str) -> Result<String> {
    let words = shlex::split(command).unwrap_or_default();
    let Some((program, arguments)) = words.split_first() else {
        let message = format!("{FLAG} is empty, or has a quote that does not end");
        return Err(Error::usage(message, "give it a program and its arguments"));
    };
    let failed = |what: String| {
        Error::forge(format!("{FLAG} {what}"), "run it by hand; it must print a token and exit 0")
    };
    let output = capture(Command::new(program).args(arguments), Vec::new());
    signals::check()?;
    let output = output.map_err(|cause| match cause.kind() {
        io::ErrorKind::TimedOut => {
            failed(format!("was idle for {}", humantime::format_duration(silence::limit())))
        }
        _ => failed(format!("cannot be run: {cause}")),
    })?;
    if !output.status.success() {
        return Err(failed(format!("has failed, with {}", output.status)));
    }
    let secret = secret_in(&String::from_utf8_lossy(&output.stdout), FLAG)?;
    if secret.is_empty() {
        return Err(failed("has printed no token".into()));
    }
    Ok(secret)
}
