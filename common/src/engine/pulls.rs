//! The session's forge, and the pull requests that are open there.

use std::collections::BTreeMap;
use std::time::Duration;

use super::changes::Resolver;
use super::remotes::Target;
use super::session::Session;
use crate::forge::{self, Environment, Forge, Hints, Location};
use crate::git::PAUSES;
use crate::model::change::within_limit;
use crate::model::ids::CommitId;
use crate::model::pull::{PullRequest, PullState};
use crate::process::cancel;
use crate::{Error, ErrorKind, Result};

/// By number.
pub type Pulls = BTreeMap<u64, PullRequest>;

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
        let (user, remote) = (&self.place.user, self.remotes().contacts.main.as_deref());
        // `insteadOf` may lead from a forge to its mirror, or from a short name to a forge.
        match (locate(remote.and_then(|remote| user.configured_url(remote)))?, remote) {
            (None, Some(remote)) => locate(Some(user.rewritten_url(remote)?)),
            (found, _) => Ok(found),
        }
    }

    /// The base, as the pull requests against it name it.
    pub fn base_branch(&self) -> Result<&str> {
        let name = self.base.branch.as_ref().map_or(&self.base.name, |branch| &branch.full_name);
        name.strip_prefix("refs/heads/").ok_or_else(|| {
            Error::new(
                ErrorKind::Base,
                format!("the base `{name}` is no branch, so no pull request is open against it"),
                "give --base a branch; or, to a gate, name the changes or pass --branches",
            )
        })
    }

    /// Those against the base, less the drafts. Each has its head where its ref is.
    pub(super) fn open_pulls(&self, forge: &dyn Forge) -> Result<(Pulls, BTreeMap<u64, Target>)> {
        let (observer, remotes) = (self.place.observer, self.remotes());
        observer.stage("listing pull requests", 0);
        let mut unsettled = forge.open_pulls(self.base_branch()?)?;
        unsettled.retain(|pull| !pull.draft);
        within_limit(unsettled.len())?;

        let (mut pulls, mut targets) = (Pulls::new(), BTreeMap::new());
        let mut pauses = PAUSES.iter();
        loop {
            let mut lagging = Vec::new();
            for pull in unsettled {
                match Resolver::new(&remotes).pull_target(pull.number)? {
                    Some(target) if target.id == pull.head.into() => {
                        targets.insert(pull.number, target);
                        pulls.insert(pull.number, pull);
                    }
                    target => lagging.push((pull.number, lag(&pull, target.as_ref()))),
                }
            }
            let Some((_, trouble)) = lagging.first() else { return Ok((pulls, targets)) };
            self.wait_out(trouble, pauses.next())?;
            // Either side may be the one that is behind.
            remotes.contacts.forget();
            unsettled = forge.open_pulls(self.base_branch()?)?;
            unsettled.retain(|pull| !pull.draft && !pulls.contains_key(&pull.number));
        }
    }

    /// The pull request as the forge has it now. It must be open, and against the base.
    pub fn open_pull(&self, forge: &dyn Forge, number: u64) -> Result<PullRequest> {
        let (pull, base) = (forge.pull(number)?, self.base_branch()?);
        let (trouble, remedy) = match pull.state {
            PullState::Open if pull.base == base => return Ok(pull),
            PullState::Open => {
                (format!("is against `{}`, not `{base}`", pull.base), "name its base with --base")
            }
            PullState::Closed => ("is closed".to_owned(), "reopen it, or leave it out"),
            PullState::Merged => ("has landed already".to_owned(), "leave it out"),
        };
        Err(Error::new(ErrorKind::Change, format!("#{number} {trouble}"), remedy))
    }

    /// Looks again whether the pull request is still open against the base, and at `head`.
    pub fn confirm_head(&self, forge: &dyn Forge, number: u64, head: CommitId) -> Result<()> {
        let remotes = self.remotes();
        let mut pauses = PAUSES.iter();
        loop {
            remotes.contacts.forget();
            let target = Resolver::new(&remotes).pull_target(number)?;
            if target.as_ref().is_none_or(|target| target.id != head.into()) {
                return Err(Error::new(
                    ErrorKind::Change,
                    format!("the head of #{number} moved from {} meanwhile", head.short()),
                    "run again, to measure the new head",
                ));
            }
            let pull = self.open_pull(forge, number)?;
            if pull.head == head {
                return Ok(());
            }
            self.wait_out(&lag(&pull, target.as_ref()), pauses.next())?;
        }
    }

    /// With no `pause` left, it gives up.
    fn wait_out(&self, trouble: &str, pause: Option<&Duration>) -> Result<()> {
        let &pause = pause.ok_or_else(|| {
            Error::new(
                ErrorKind::Change,
                format!("{trouble}; gave up after {} tries", PAUSES.len() + 1),
                "run again in a moment; if it stays so, check --remote and `[forge] pr_ref`",
            )
        })?;
        self.place.observer.note(format!("{trouble}; looking again in {pause:?}"));
        cancel::sleep(pause)
    }
}

fn lag(pull: &PullRequest, target: Option<&Target>) -> String {
    let found = target.map_or("is missing".into(), |target| format!("is at {}", target.id.short()));
    format!("the forge lists #{} at {}, but its ref {found}", pull.number, pull.head.short())
}
