//! The session's forge.

use super::Session;
use crate::forge::{self, Environment, Forge, Hints, Location};
use crate::{Error, ErrorKind, Result};

impl<'a> Session<'a> {
    /// `None` with `--offline`, and where the remote is no known forge. The first call may run `gh`
    /// or ask the server what it is.
    pub fn forge_location(&self) -> Result<Option<&Location>> {
        self.location
            .get_or_init(|| self.locate())
            .as_ref()
            .map(Option::as_ref)
            .map_err(Error::clone)
    }

    /// A client, which sends nothing until it is asked something.
    pub fn forge(&self) -> Result<Option<Box<dyn Forge + 'a>>> {
        Ok(self.forge_location()?.map(|location| location.connect(self.place.observer)))
    }

    /// For a command that cannot do without.
    pub fn require_forge(&self) -> Result<Box<dyn Forge + 'a>> {
        let (message, remedy) = match self.request.offline {
            true => ("this needs the forge, which --offline rules out", "run without --offline"),
            false => (
                "this needs a forge, and the remote is on none that is known",
                "pass --forge-url URL, and --repo OWNER/NAME if the remote's URL does not tell",
            ),
        };
        self.forge()?.ok_or_else(|| Error::new(ErrorKind::Usage, message, remedy))
    }

    pub fn has_forge_token(&self) -> Result<bool> {
        Ok(self.forge_location()?.is_some_and(|location| location.token_source().is_some()))
    }

    /// What the forge writes before a pull request's number.
    pub fn pull_sigil(&self) -> Result<char> {
        Ok(self.forge_location()?.map_or('#', |location| location.kind.sigil()))
    }

    fn locate(&self) -> Result<Option<Location>> {
        if self.request.offline {
            return Ok(None);
        }
        let env: Environment = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let locate = |remote_url: Option<String>| {
            let hints = Hints {
                remote_url: remote_url.as_deref(),
                repo: self.request.repo.as_deref(),
                forge_url: self.request.forge_url.as_deref(),
                kind: self.policy.config.forge.kind,
            };
            forge::locate(hints, &env, self.place.observer)
        };
        let (user, remote) = (&self.place.user, self.pull_remote());
        // `insteadOf` may lead from a forge to its mirror, or from a short name to a forge.
        match (locate(remote.and_then(|remote| user.configured_url(remote)))?, remote) {
            (None, Some(remote)) => locate(Some(user.rewritten_url(remote)?)),
            (found, _) => Ok(found),
        }
    }
}
