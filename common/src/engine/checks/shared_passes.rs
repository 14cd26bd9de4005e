//! Reads signed passes from the remote, and pushes ours. Whatever goes wrong here is a note: the
//! worst that can come of it is that a check runs.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use bstr::BString;

use super::CheckOptions;
use crate::config::{LocalCheck, ShareTable};
use crate::engine::{Inputs, Policy, Workspace};
use crate::events::Note;
use crate::files::Lock;
use crate::git::{NewCommit, PushResult, RefUpdate, Remote, RemoteRefs};
use crate::model::{
    CommitId, Entry, MAX_PASS_FILE_BYTES, Mode, ObjectId, PASSES_REF, PassFault, SharedPass, TreeId,
};
use crate::process::{Cancel, signals};
use crate::retry::unix_time;
use crate::store::{StoredVerdict, VerdictSource, VerdictStore};
use crate::{Error, Result, signature};

/// Of the records for one key, only so many of the newest are verified.
const MAX_VERIFIED: usize = 8;
/// A push that others keep overtaking is given up after this many tries.
const MAX_PUSHES: u32 = 40;
/// A push may also fail while the ref stands still, if another has just locked it.
const MAX_REFUSALS: u32 = 3;

/// The passes on the base's remote.
pub(super) struct SharedPasses<'a> {
    workspace: &'a Workspace<'a>,
    inputs: &'a Inputs<'a>,
    /// The remote's name. There is none when offline.
    remote: Option<&'a str>,
    /// This is the base's table, even if another policy is in use.
    table: ShareTable,
    signing_key: Option<&'a Path>,
}

impl<'a> SharedPasses<'a> {
    /// Returns `None` if none of `checks` shares its passes. A key that cannot sign is refused now,
    /// before a suite has run.
    pub fn open(
        workspace: &'a Workspace<'a>,
        inputs: &'a Inputs<'a>,
        checks: &[&LocalCheck],
        options: &'a CheckOptions,
        is_sandboxed: bool,
    ) -> Result<Option<Self>> {
        let observer = workspace.observer;
        let signing_key = options.signing_key.as_deref();
        if !checks.iter().any(|check| check.table.share) {
            let ruling = inputs.policy.config.all_checks();
            let is_used = ruling.iter().any(|it| it.local().is_some_and(|it| it.table.share));
            if signing_key.is_some() && (!is_used || options.command.is_some()) {
                observer.note(Note::NothingToSign);
            }
            return Ok(None);
        }
        let of_base = Policy::of_tree(&workspace.scratch, inputs.base.tip.tree, "it")?;
        let table = of_base.and_then(Result::ok).map(|it| it.config.share).unwrap_or_default();
        if let Some(key) = signing_key {
            if !is_sandboxed {
                return Err(Error::usage(
                    "passes are signed only in the sandbox, since a check could read the key",
                    "add `[sandbox]` to the policy, or give --sandbox here and wherever the passes are used",
                ));
            }
            let sample = signature::sign(key, "This is no pass.")?;
            if !table.signers.iter().any(|signer| signer.is_named_in(&sample)) {
                observer.note(Note::SignerNotListed);
            }
        }
        let remotes = &inputs.remotes;
        let remote =
            if remotes.offline { None } else { inputs.base.remote().or(remotes.main.as_deref()) };
        Ok(Some(Self { workspace, inputs, remote, table, signing_key }))
    }

    /// Returns the name of a signer who vouches for `key`.
    fn find(&self, key: &str) -> Result<Option<String>> {
        let remote = if self.table.signers.is_empty() { None } else { self.remote };
        let Some(name) = remote else {
            return Ok(None);
        };
        let listing = self.inputs.remotes.listing(name)?;
        let Some((remote, id)) = listing.remote.as_ref().zip(listing.refs.get(PASSES_REF)) else {
            return Ok(None);
        };
        let Workspace { scratch, run, observer, .. } = self.workspace;
        let ignore = |fault| observer.note(Note::PassIgnored(fault));
        let Some(tree) = self.fetch(remote, id)? else {
            ignore(PassFault::Damaged);
            return Ok(None);
        };
        let Some(entry) = scratch.entry_at(tree, SharedPass::file_name(key).into())? else {
            return Ok(None);
        };
        let text = self.read(entry)?.ok_or(PassFault::Damaged).map_err(ignore).unwrap_or_default();
        let passes = text.lines().rev().filter_map(|it| SharedPass::parse(it).map_err(ignore).ok());
        let claims = passes.filter(|pass| pass.key == key).filter_map(|pass| {
            let signer =
                pass.claimed_signer(&self.table.signers, unix_time(), self.table.max_age());
            Some((signer.map_err(ignore).ok()?, pass))
        });
        for (signer, pass) in claims.take(MAX_VERIFIED) {
            let statement = SharedPass::statement(key, pass.time);
            if signature::verify(signer, &statement, &pass.signature, &run.folder)? {
                return Ok(Some(signer.name()));
            }
            ignore(PassFault::Forged);
        }
        Ok(None)
    }

    /// Returns the tree of `id`, unless that is no commit.
    fn fetch(&self, remote: &Remote, id: ObjectId) -> Result<Option<TreeId>> {
        let scratch = &self.workspace.scratch;
        self.workspace.fetcher().fetch(remote, &[id])?;
        scratch.peel(id, "")?.map(|commit| Ok(scratch.tip(commit)?.tree)).transpose()
    }

    fn read(&self, entry: Entry) -> Result<Option<String>> {
        if !self.is_sound(entry)? {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&self.workspace.scratch.blob(entry.id)?).into()))
    }

    fn is_sound(&self, entry: Entry) -> Result<bool> {
        Ok(entry.is_regular() && self.workspace.scratch.size(entry.id)? <= MAX_PASS_FILE_BYTES)
    }

    /// Adds a pass to the ref. The push holds only if the ref is still as it was read, so a writer that
    /// is overtaken reads it again, and nothing is lost.
    fn publish(&self, key: &str, signing_key: &Path) -> Result<()> {
        let Workspace { user, scratch, observer, .. } = self.workspace;
        let name = self.remote.ok_or_else(|| {
            Error::remote("there is no remote to push it to", "add one, or leave out --offline")
        })?;
        let remote = Remote::named(name, user, scratch)?;
        let time = unix_time().as_secs();
        let signature = signature::sign(signing_key, &SharedPass::statement(key, time))?;
        let pass = SharedPass { key, time, signature };

        let mut last = None;
        let mut refusals = 0;
        let mut message = String::new();
        for push in 0..MAX_PUSHES {
            let now = RemoteRefs::list(&remote, scratch, *observer)?.get(PASSES_REF);
            refusals = if last.replace(now) == Some(now) { refusals + 1 } else { 0 };
            if refusals == MAX_REFUSALS {
                break;
            }
            let old = now.map(|id| self.fetch(&remote, id)).transpose()?.flatten();
            let new = NewCommit::new(self.tree_with(old, &pass)?, &[]);
            let new = scratch.write_commit(NewCommit { message: b"Shared passes\n", ..new })?;
            let from = now.map(|id| CommitId(id.0));
            let update = RefUpdate { name: PASSES_REF, from, to: Some(new.commit) };
            match remote.push(scratch, &[update])? {
                PushResult::Done => return Ok(()),
                PushResult::Failed(refusal) => message = refusal,
            }
            let longest = 100 * u64::from(push.min(20) + 1);
            signals::sleep(Duration::from_millis(fastrand::u64(..longest)))?;
        }
        let remedy = format!("let this account push to {PASSES_REF}");
        Err(Error::remote(format!("the push failed: {message}"), remedy))
    }

    /// Writes a tree with the sound files of `old`, and `pass` added to its own.
    fn tree_with(&self, old: Option<TreeId>, pass: &SharedPass<'_>) -> Result<TreeId> {
        let scratch = &self.workspace.scratch;
        let mut files = BTreeMap::new();
        for (name, entry) in scratch.entries(old)? {
            if name.len() == 2 && self.is_sound(entry)? {
                files.insert(name, entry);
            }
        }
        let name = BString::from(SharedPass::file_name(pass.key));
        let text = match files.get(&name) {
            Some(&entry) => self.read(entry)?.unwrap_or_default(),
            None => String::new(),
        };
        let id = scratch.write_blob(pass.append_to(&text, self.table.max_age()).as_bytes())?;
        files.insert(name, Entry { mode: Mode::File, id });
        scratch.edit(None, files.iter().map(|(name, &entry)| (name.as_ref(), Some(entry))))
    }
}

impl VerdictStore for SharedPasses<'_> {
    fn reserve(&self, _key: &str, _cancel: &Cancel) -> Result<Option<Lock>> {
        Ok(None)
    }

    fn look_up(&self, key: &str) -> Option<(StoredVerdict, VerdictSource)> {
        let found = self.find(key);
        let signer = found.inspect_err(|it| self.workspace.observer.note(Note::PassesNotRead(it)));
        Some((StoredVerdict::bare_pass(), VerdictSource::SignedBy(signer.ok()??)))
    }

    fn record(&self, key: &str, verdict: &StoredVerdict, _log: &Path) -> Result<()> {
        if let Some(signing_key) = self.signing_key
            && verdict.passed
            && !verdict.flaky
            && let Err(error) = self.publish(key, signing_key)
        {
            signals::check()?;
            self.workspace.observer.note(Note::PassNotShared(&error));
        }
        Ok(())
    }
}
