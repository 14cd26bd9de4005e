//! Finds the forge that the main remote is on, the first time that something needs it.

use std::sync::OnceLock;

use super::Source;
use super::remotes::Remotes;
use crate::forge::{self, EnvVars, Forge, Hints, Location};
use crate::git::UserRepo;
use crate::model::ForgeKind;
use crate::model::variables::is_forge_token;
use crate::{Error, Observer, Result};

/// The way to the forge. Creating it costs nothing, so a command that needs no forge never asks one.
pub(crate) struct ForgeAccess<'a> {
    user: &'a UserRepo,
    observer: &'a dyn Observer,
    remote: Option<String>,
    source: Source,
    kind: Option<ForgeKind>,
    location: OnceLock<Result<Option<Location>>>,
}

impl<'a> ForgeAccess<'a> {
    pub fn new(remotes: &Remotes<'a>, source: &Source, kind: Option<ForgeKind>) -> Self {
        let user = remotes.user;
        let observer = remotes.fetcher.observer;
        let remote = remotes.main.clone();
        let source = source.clone();
        Self { user, observer, remote, source, kind, location: OnceLock::new() }
    }

    /// Where the forge is, unless the run is offline or the remote is on no known forge. The first
    /// call may run `gh` or `--token-command`, or ask the server what it is.
    pub fn location(&self) -> Result<Option<&Location>> {
        let location = self.location.get_or_init(|| self.locate());
        location.as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    /// A client, which sends nothing until it is asked something.
    pub fn client(&self) -> Result<Option<Box<dyn Forge + 'a>>> {
        Ok(self.location()?.map(|location| location.connect(self.observer)))
    }

    pub fn require_client(&self) -> Result<Box<dyn Forge + 'a>> {
        self.client()?.ok_or_else(|| self.missing())
    }

    /// The error for work that needs a forge, when there is none.
    pub fn missing(&self) -> Error {
        if self.source.offline {
            return Error::usage(
                "this needs the forge, which --offline rules out",
                "run without --offline",
            );
        }
        Error::usage(
            "this needs a forge, and the remote is on none that is known",
            "set GITEA_URL, GITLAB_HOST or GH_HOST to the address in the remote's URL; or pass --forge-url URL, and --repo OWNER/NAME if the remote's URL does not tell",
        )
    }

    pub fn has_token(&self) -> Result<bool> {
        Ok(self.location()?.is_some_and(|location| location.token_source().is_some()))
    }

    /// Whether a check could get the forge's token from this process, or in the way that it does.
    pub fn holds_token(&self) -> Result<bool> {
        let mut names = std::env::vars_os().map(|(name, _)| name);
        let is_given = self.source.token_command.is_some()
            || names.any(|name| is_forge_token(&name.to_string_lossy()));
        Ok(self.token_in_use().is_some() || (is_given && self.has_token()?))
    }

    /// Returns the token, if something has looked for one already.
    pub fn token_in_use(&self) -> Option<String> {
        self.location.get()?.as_ref().ok()?.as_ref()?.token()
    }

    /// What the forge writes before a pull request's number.
    pub fn number_prefix(&self) -> Result<char> {
        Ok(self.location()?.map_or('#', |location| location.kind.number_prefix()))
    }

    fn locate(&self) -> Result<Option<Location>> {
        if self.source.offline {
            return Ok(None);
        }
        let env: EnvVars = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let locate = |remote_url: Option<String>| {
            let hints = Hints {
                remote_url: remote_url.as_deref(),
                repo: self.source.repo.as_deref(),
                forge_url: self.source.forge_url.as_deref(),
                token_command: self.source.token_command.as_deref(),
                kind: self.kind,
            };
            forge::locate(hints, &env, self.observer)
        };
        let remote = self.remote.as_deref();
        // `insteadOf` may lead from a forge to its mirror, or from a short name to a forge.
        match (locate(remote.and_then(|remote| self.user.configured_url(remote)))?, remote) {
            (None, Some(remote)) => locate(Some(self.user.rewritten_url(remote)?)),
            (found, _) => Ok(found),
        }
    }
}
