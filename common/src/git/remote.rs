//! Connects to a remote: whose credentials are used, when to retry, and what its refs point at.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use super::command::{Git, parse};
use super::scratch::Scratch;
use super::settings::Settings;
use super::user_repo::{TrackingName, UserRepo};
use crate::events::Note;
use crate::model::ObjectId;
use crate::retry::RetryPolicy;
use crate::{Error, Observer, Result};

/// git is given a URL as a remote of this name, which keeps the URL out of its arguments.
const URL_ALIAS: &str = "landgate-address";

/// A repository to fetch from or push to, and the way to log in to it.
#[derive(Clone)]
pub struct Remote {
    pub name: String,
    /// Messages call the remote by this label.
    label: String,
    credentials: Option<Credentials>,
    /// These settings give the remote's URL, or mark it as a partial clone's promisor.
    address: Settings,
}

/// What git needs to log in as the user.
#[derive(Clone)]
struct Credentials {
    /// These are the transport settings that git does not see by itself from another repository.
    settings: Settings,
    /// Relative paths start from this folder.
    folder: PathBuf,
}

impl Remote {
    pub fn named(name: &str, user: &UserRepo, scratch: &Scratch) -> Result<Self> {
        // The remotes' URLs are passed along, since a conditional include may depend on them.
        let wanted = user.settings.transport();
        let seen = Git::with_user_config(&scratch.path, &wanted)
            .args(["config", "--list", "-z"])
            .output()?;
        let seen_anyway = Settings::parse(&seen).without(&wanted);
        let settings = wanted.without(&seen_anyway);
        Ok(Self {
            name: name.to_owned(),
            label: format!("remote `{name}`"),
            credentials: Some(Credentials { settings, folder: user.root().to_owned() }),
            address: scratch
                .promisor
                .iter()
                .flat_map(|promisor| promisor.promisor_settings.iter())
                .collect(),
        })
    }

    /// Connects to `url` with the credentials of another remote, or else anonymously.
    pub(super) fn at(url: &str, credentials_of: Option<&Self>) -> Self {
        let prefix = format!("remote.{URL_ALIAS}.");
        let inherited = credentials_of.map(|remote| remote.address.clone()).unwrap_or_default();
        let mut address = inherited.filter(|key| !key.starts_with_str(&prefix));
        address.push(format!("remote.{URL_ALIAS}.url"), url);
        Self {
            name: URL_ALIAS.to_owned(),
            label: crate::model::redact::urls(url),
            credentials: credentials_of.and_then(|remote| remote.credentials.clone()),
            address,
        }
    }

    pub(super) fn git(&self, scratch: &Scratch) -> Git {
        let git = match &self.credentials {
            Some(user) => {
                Git::with_user_config(&scratch.path, &user.settings).in_folder(&user.folder)
            }
            None => Git::anonymous(&scratch.path),
        };
        git.set_all(&self.address)
    }

    /// Runs what `command` builds, and again after a pause if the network is to blame.
    pub(super) fn run_with_retries(
        &self,
        observer: &dyn Observer,
        command: impl Fn() -> Git,
    ) -> Result<BString> {
        let mut retries = RetryPolicy::default();
        loop {
            let finished = command().run()?;
            if finished.succeeded() {
                return Ok(finished.stdout);
            }
            // No wait for the remote would mend that.
            command().require_repository()?;
            let kind = FailureKind::of(&finished.stderr);
            let label = &self.label;
            let cause = finished.stderr.lines().next().unwrap_or_default();
            let note = |pause| observer.note(Note::RemoteSilent { remote: label, cause, pause });
            if kind != FailureKind::Transient || !retries.pause(note)? {
                return Err(self.error(kind, &finished.stderr, retries.tries()));
            }
        }
    }

    fn error(&self, kind: FailureKind, stderr: &str, tries: usize) -> Error {
        let label = &self.label;
        let (message, remedy) = match kind {
            FailureKind::Corruption => return Error::scratch(stderr),
            FailureKind::Transient => (
                format!("gave up on {label} after {tries} tries: {stderr}"),
                "check the network; --offline measures against what you have, but cannot land",
            ),
            FailureKind::Refused => (
                format!("{label} refused the login: {stderr}"),
                "check your credentials with `git ls-remote`",
            ),
            FailureKind::Other => (
                format!("cannot read from {label}: {stderr}"),
                "check the address with `git remote -v`; --offline measures against what you have, but cannot land",
            ),
        };
        Error::remote(message, remedy)
    }
}

/// Tells whether git's message blames the network or the server, so that waiting may help.
pub fn is_outage(message: &str) -> bool {
    FailureKind::of(message) == FailureKind::Transient
}

/// Why a command failed to reach a remote, judging by git's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FailureKind {
    Refused,
    /// Waiting may help.
    Transient,
    /// The files on our side are at fault.
    Corruption,
    Other,
}

impl FailureKind {
    fn of(stderr: &str) -> Self {
        const REFUSED: &[&str] = &[
            "access denied",
            "authentication failed",
            "could not read password",
            "could not read username",
            "error: 401",
            "error: 403",
            "host key verification",
            "http 401",
            "http 403",
            "permission denied",
        ];
        const TRANSIENT: &[&str] = &[
            "connection closed",
            "connection refused",
            "connection reset",
            "could not resolve host",
            "early eof",
            "empty reply",
            "error: 429",
            "error: 50",
            "failed to connect",
            "hung up unexpectedly",
            // A head was force-pushed after our listing, or has not reached a mirror.
            "not our ref",
            "rpc failed",
            "timed out",
            "unexpected disconnect",
        ];
        const CORRUPTION: &[&str] = &[
            "did not send all necessary",
            "is corrupt",
            "unresolved delta",
            "bad object",
            "object file",
            "packed-refs",
        ];
        let stderr = stderr.to_lowercase();
        [(REFUSED, Self::Refused), (TRANSIENT, Self::Transient), (CORRUPTION, Self::Corruption)]
            .into_iter()
            .find(|(patterns, _)| patterns.iter().any(|pattern| stderr.contains(pattern)))
            .map_or(Self::Other, |(_, kind)| kind)
    }
}

/// A remote's refs and the branch that its `HEAD` names.
#[derive(Clone, Debug, Default)]
pub struct RemoteRefs {
    /// A tag's target stands under its name with `^{}` added.
    refs: BTreeMap<String, ObjectId>,
    head: Option<String>,
}

impl RemoteRefs {
    /// Asks the remote. One missing ref would fail a whole fetch by name, and git matches names in
    /// quadratic time, so we list first and fetch by id.
    pub fn list(remote: &Remote, scratch: &Scratch, observer: &dyn Observer) -> Result<Self> {
        let listing = remote.run_with_retries(observer, || {
            remote.git(scratch).args(["ls-remote", "--symref", "--", &remote.name])
        })?;
        let mut listed = Self::default();
        for (target, name) in listing.lines().filter_map(|line| line.split_once_str("\t")) {
            match target.strip_prefix(b"ref: ") {
                Some(branch) if name == b"HEAD" => listed.head = Some(branch.as_bstr().to_string()),
                Some(_) => {}
                None => _ = listed.refs.insert(name.as_bstr().to_string(), parse(target)?),
            }
        }
        Ok(listed)
    }

    /// Reads the refs as the user's repository last fetched them.
    pub fn last_fetched(remote: &str, user: &UserRepo) -> Result<Self> {
        let tracking = format!("refs/remotes/{remote}/");
        let source = |local: &str| {
            let branch = local.strip_prefix(&tracking).map(|name| format!("refs/heads/{name}"));
            let is_pull =
                local.starts_with("refs/pull/") || local.starts_with("refs/merge-requests/");
            let by_default = branch.or(is_pull.then(|| local.to_owned()));
            user.sources_of(remote, local).into_iter().next().or(by_default)
        };
        let refs =
            user.refs(&[])?.into_iter().filter_map(|(local, id)| Some((source(&local)?, id)));
        let head = user.full_name(&format!("{tracking}HEAD"))?.as_deref().and_then(source);
        Ok(Self { refs: refs.collect(), head })
    }

    pub fn get(&self, name: &str) -> Option<ObjectId> {
        self.refs.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, ObjectId)> {
        self.refs.iter().map(|(name, &id)| (name.as_str(), id))
    }

    /// Returns a short name. If the server's `HEAD` is unknown or unborn, git's defaults are tried.
    pub fn default_branch(&self) -> Option<&str> {
        let names = [self.head.as_deref(), Some("refs/heads/main"), Some("refs/heads/master")];
        let mut existing = names.into_iter().flatten().filter(|name| self.refs.contains_key(*name));
        existing.find_map(|name| name.strip_prefix("refs/heads/"))
    }

    /// Returns the remote's own name for what `name` tracks, and its id.
    pub fn tracked_by(&self, name: &TrackingName, user: &UserRepo) -> Option<(String, ObjectId)> {
        let mut sources = user.sources_of(&name.remote, &name.full_name());
        // A single-branch clone has no refspec for the other branches.
        sources.push(format!("refs/heads/{}", name.branch));
        sources.into_iter().find_map(|source| self.get(&source).map(|id| (source, id)))
    }

    /// Lists each tag's full name, its id, and the id that it peels to.
    pub fn tags(&self) -> impl Iterator<Item = (&str, ObjectId, ObjectId)> {
        let is_tag = |name: &str| name.starts_with("refs/tags/") && !name.ends_with("^{}");
        let tags = self.iter().filter(move |(name, _)| is_tag(name));
        tags.map(|(name, id)| (name, id, self.get(&format!("{name}^{{}}")).unwrap_or(id)))
    }
}
