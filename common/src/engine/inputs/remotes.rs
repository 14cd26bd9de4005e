//! Reads branches and pull requests from the remotes as they are now, and fetches their commits.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::config::PullRef;
use crate::events::Note;
use crate::git::{Fetcher, Refs, Remote, RemoteRefs, Sources, TrackingName, UserRepo};
use crate::model::{Base, CommitId, ObjectId, redact};
use crate::{Error, Result, RetryPolicy};

/// Where forges keep a pull request's head. `refs/pull/{n}/merge` is never read, since they update
/// it when they please.
const PULL_REFS: [&str; 2] = ["refs/pull/{n}/head", "refs/merge-requests/{n}/head"];

/// The remotes of the user's repository. Each is listed once, so that a run sees one state of it.
pub(crate) struct Remotes<'a> {
    pub user: &'a UserRepo,
    pub fetcher: Fetcher<'a>,
    pub offline: bool,
    /// The name of the remote that pull requests are read from.
    pub main: Option<String>,
    /// The policy's name for the refs of pull requests.
    pub pull_ref: Option<PullRef>,
    listings: Mutex<BTreeMap<String, Arc<RemoteListing>>>,
}

/// The refs of one remote.
pub(crate) struct RemoteListing {
    /// The way to reach it. When offline there is none, and the refs are those that the clone last saw.
    pub remote: Option<Remote>,
    pub refs: RemoteRefs,
}

/// What a name points at, and where to get it.
#[derive(Clone, Debug)]
pub(crate) struct RefTarget {
    pub id: ObjectId,
    /// The remote that has it, or `None` if the user's repository does.
    pub remote: Option<String>,
    /// A suffix such as `~2`, to be applied once the object is here.
    pub suffix: String,
}

/// A remote-tracking name, as the remote has it now.
pub(crate) struct Tracked {
    /// The name, with `HEAD` replaced by the branch that it stands for.
    pub name: TrackingName,
    /// The remote's own name for the ref.
    pub source: String,
    pub target: RefTarget,
}

impl RefTarget {
    pub fn local(commit: CommitId) -> Self {
        Self { id: commit.into(), remote: None, suffix: String::new() }
    }

    pub fn on(remote: &str, id: ObjectId) -> Self {
        Self { id, remote: Some(remote.to_owned()), suffix: String::new() }
    }
}

impl<'a> Remotes<'a> {
    /// `chosen` names the main remote, if the user did.
    pub fn new(
        user: &'a UserRepo,
        fetcher: Fetcher<'a>,
        chosen: Option<&str>,
        offline: bool,
    ) -> Result<Self> {
        let names = user.remote_names();
        let has = |name: &&str| names.iter().any(|other| other == name);
        if let Some(name) = chosen.filter(|name| !has(name)) {
            return Err(Error::remote(
                format!("there is no remote called `{}`", redact::urls(name)),
                "give --remote a name that `git remote` lists",
            ));
        }
        let only = if names.len() == 1 { names.first().map(String::as_str) } else { None };
        let main = chosen.or(["upstream", "origin"].into_iter().find(has)).or(only);
        let main = main.map(str::to_owned);
        let listings = Mutex::default();
        Ok(Self { user, fetcher, offline, main, pull_ref: None, listings })
    }

    pub fn require_main(&self) -> Result<&str> {
        self.main.as_deref().ok_or_else(|| match &self.user.remote_names()[..] {
            [] => Error::remote(
                "this repository has no remote to read pull requests from",
                "add one, or name a branch",
            ),
            names => Error::remote(
                format!("it is not clear which remote to use: {}", names.join(", ")),
                "choose one with --remote NAME",
            ),
        })
    }

    pub fn listing(&self, name: &str) -> Result<Arc<RemoteListing>> {
        let mut listings = self.listings.lock();
        if let Some(listing) = listings.get(name) {
            return Ok(listing.clone());
        }
        let Fetcher { scratch, observer, .. } = self.fetcher;
        let listing = Arc::new(if self.offline {
            RemoteListing { remote: None, refs: RemoteRefs::last_fetched(name, self.user)? }
        } else {
            let remote = Remote::named(name, self.user, scratch)?;
            RemoteListing {
                refs: RemoteRefs::list(&remote, scratch, observer)?,
                remote: Some(remote),
            }
        });
        listings.insert(name.to_owned(), listing.clone());
        Ok(listing)
    }

    /// Makes the next question go to the remote again.
    pub fn forget_listings(&self) {
        self.listings.lock().clear();
    }

    pub fn tracked(&self, name: &TrackingName) -> Result<Option<Tracked>> {
        let refs = &self.listing(&name.remote)?.refs;
        let mut name = name.clone();
        if name.branch == "HEAD" {
            let Some(branch) = refs.default_branch() else { return Ok(None) };
            name.branch = branch.to_owned();
        }
        Ok(refs.tracked_by(&name, self.user).map(|(source, id)| Tracked {
            target: RefTarget { suffix: name.suffix.clone(), ..RefTarget::on(&name.remote, id) },
            source,
            name,
        }))
    }

    pub fn pull_head(&self, number: u64) -> Result<Option<RefTarget>> {
        let remote = self.require_main()?;
        let refs = &self.listing(remote)?.refs;
        let id = self.pull_refs(number).iter().find_map(|name| refs.get(name));
        Ok(id.map(|id| RefTarget::on(remote, id)))
    }

    /// Whether the main remote has the head of any pull request at `pattern`, or with none in a usual place.
    pub fn has_pull_refs(&self, pattern: Option<&PullRef>) -> Result<bool> {
        let listing = self.listing(self.require_main()?)?;
        let patterns = pattern.map_or(PULL_REFS.to_vec(), |own| vec![own.as_str()]);
        let fits = |name: &str, pattern: &str| {
            let (before, after) = pattern.split_once("{n}")?;
            name.strip_prefix(before)?.strip_suffix(after)?.parse::<u64>().ok()
        };
        Ok(listing.refs.iter().any(|(name, _)| patterns.iter().any(|it| fits(name, it).is_some())))
    }

    /// The refs at which a pull request's head is looked for.
    pub fn pull_refs(&self, number: u64) -> Vec<String> {
        let patterns = self.pull_ref.as_ref().map_or(PULL_REFS.to_vec(), |own| vec![own.as_str()]);
        patterns.iter().map(|pattern| pattern.replace("{n}", &number.to_string())).collect()
    }

    /// Waits before the remote is asked again, since a forge moves a pull request's ref a moment after
    /// the push. It fails with `mismatch` once no try is left.
    pub fn wait_for_ref(
        &self,
        mismatch: &str,
        remedy: &str,
        retry: &mut RetryPolicy,
    ) -> Result<()> {
        let note = |pause| self.fetcher.observer.note(Note::RefLags { mismatch, pause });
        if self.offline {
            Err(Error::change(mismatch, remedy))
        } else if retry.pause(note)? {
            self.forget_listings();
            Ok(())
        } else {
            let message = format!("{mismatch}; gave up after {} tries", retry.tries());
            Err(Error::change(message, remedy))
        }
    }

    /// Fetches `targets`, in one go for each remote. With `deepen`, it also fetches the history that a
    /// shallow clone lacks.
    pub fn fetch<'t>(
        &self,
        targets: impl IntoIterator<Item = &'t RefTarget>,
        deepen: bool,
    ) -> Result<()> {
        let mut wanted: BTreeMap<&str, Vec<ObjectId>> = BTreeMap::new();
        for target in targets {
            if let Some(remote) = &target.remote {
                wanted.entry(remote).or_default().push(target.id);
            }
        }
        if deepen
            && wanted.is_empty()
            && let Some(main) = self.main.as_deref()
        {
            wanted.insert(main, self.listing(main)?.refs.get("HEAD").into_iter().collect());
        }
        for (name, ids) in wanted {
            match &self.listing(name)?.remote {
                Some(remote) if deepen => self.fetcher.fetch_and_deepen(remote, &ids)?,
                Some(remote) => self.fetcher.fetch(remote, &ids)?,
                None => {}
            }
        }
        Ok(())
    }

    /// Where the submodules and LFS files of trees on `base` come from.
    pub fn sources(&self, base: &Base) -> Result<Sources<'a>> {
        let remote = base.remote().or(self.main.as_deref());
        Sources::new(self.fetcher, self.user, remote, self.offline, base.tip.tree)
    }

    /// The user's tags, overlaid with those of the base's remote that a fetch would follow.
    pub fn tags(&self, base: &Base) -> Result<Refs> {
        let mut tags = self.user.refs(&["refs/tags"])?;
        let Some(name) = base.remote() else { return Ok(tags) };
        let RemoteListing { remote: Some(remote), refs } = &*self.listing(name)? else {
            return Ok(tags);
        };
        let mut wanted = Vec::new();
        for (name, id, tagged) in refs.tags() {
            if tags.get(name) != Some(&id) && self.fetcher.scratch.has(tagged)? {
                tags.insert(name.to_owned(), id);
                wanted.push(id);
            }
        }
        self.fetcher.fetch(remote, &wanted)?;
        Ok(tags)
    }

    /// Warns if git itself would have read the remote-tracking name `typed` as a local branch.
    pub fn warn_of_local_branch(&self, typed: &str) -> Result<()> {
        let local = format!("refs/heads/{typed}");
        if self.user.refs(&[&local])?.contains_key(&local) {
            self.fetcher.observer.note(Note::LocalBranchHasSameName(typed));
        }
        Ok(())
    }

    /// Says that `remote` has no `thing`. When offline, that is known only of the clone's copy.
    pub fn lacks(&self, remote: &str, thing: &str) -> String {
        let copy = if self.offline { "with --offline, this clone's copy of " } else { "" };
        format!("{copy}remote `{remote}` has no {thing}")
    }
}
