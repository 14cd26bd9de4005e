//! Measures the objects that only certain refs of the user's keep alive, and saves them in a
//! bundle.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use git2::{ErrorCode, ObjectType, Oid, Repository};
use tempfile::NamedTempFile;

use super::command::{Git, parse, to_lines};
use super::scratch::{read_ids, write_bare};
use super::user_repo::{UserRepo, unreadable};
use crate::model::ObjectId;
use crate::model::leaks::{PinnedSize, Ref};
use crate::process::signals;
use crate::{Error, Result, files};

/// A view of the user's objects and no others, from a repository that cannot fetch missing ones.
pub struct UserObjects<'a> {
    user: &'a UserRepo,
    git_dir: PathBuf,
    /// A shallow clone's history ends at these commits.
    boundary: HashSet<ObjectId>,
}

/// The group of refs that keeps an object alive.
struct Owner {
    /// This is `None` once a second group has reached the object.
    group: Option<usize>,
    is_commit: bool,
}

impl<'a> UserObjects<'a> {
    pub fn open(user: &'a UserRepo, workspace: &Path) -> Result<Self> {
        let git_dir = workspace.join("user-objects.git");
        write_bare(&git_dir, &[user.common_dir.join("objects")])?;
        Ok(Self { user, git_dir, boundary: read_ids(&user.shallow_file()) })
    }

    /// Lists all objects that `tips` reach, except those that a partial clone lacks.
    fn reachable(&self, tips: impl IntoIterator<Item = ObjectId>) -> Result<Vec<ObjectId>> {
        let git = (self.user.git().args(["rev-list", "--objects", "--no-object-names"]))
            .args(self.user.promisor().map(|_| "--missing=allow-any"))
            .args(["--stdin"]);
        git.input_lines(tips).run()?.or(unreadable)?.lines().map(parse).collect()
    }

    /// Measures what each group of tips alone keeps alive, and what all do together, beyond `kept`.
    ///
    /// `rev-list A --not B` would take a process for each group, and lists files that B has in
    /// older commits.
    pub fn pinned_sizes(
        &self,
        groups: &[Vec<ObjectId>],
        kept: Vec<ObjectId>,
    ) -> Result<(Vec<PinnedSize>, PinnedSize)> {
        let owners = self.find_owners(groups, &self.reachable(kept)?.into_iter().collect())?;
        let git = Git::isolated(&self.git_dir).args(["cat-file", "--buffer"]);
        let git = git.args(["--batch-check=%(objectsize:disk)"]);
        let sizes = git.input_lines(owners.keys()).output()?;

        let mut alone = vec![PinnedSize::default(); groups.len()];
        let mut together = PinnedSize::default();
        for (owner, size) in owners.values().zip(sizes.lines()) {
            // A missing object has no size.
            let Ok(bytes) = parse::<u64>(size) else { continue };
            let own = owner.group.map(|group| &mut alone[group]);
            for total in own.into_iter().chain([&mut together]) {
                total.commits += usize::from(owner.is_commit);
                total.bytes += bytes;
            }
        }
        Ok((alone, together))
    }

    /// Reads each object at most twice: for the first group that reaches it, and for the second.
    fn find_owners(
        &self,
        groups: &[Vec<ObjectId>],
        kept: &HashSet<ObjectId>,
    ) -> Result<HashMap<ObjectId, Owner>> {
        let repository = Repository::open_bare(&self.git_dir)?;
        let mut owners: HashMap<ObjectId, Owner> = HashMap::new();
        for (group, tips) in groups.iter().enumerate() {
            let mut pending: Vec<(Oid, Option<ObjectType>)> =
                tips.iter().map(|tip| (tip.0, None)).collect();
            while let Some((id, kind)) = pending.pop() {
                signals::check()?;
                let owner = match owners.entry(ObjectId(id)) {
                    _ if kept.contains(&ObjectId(id)) => continue,
                    Entry::Occupied(old) if old.get().group.is_none_or(|own| own == group) => {
                        continue;
                    }
                    entry => entry
                        .and_modify(|shared| shared.group = None)
                        .or_insert(Owner { group: Some(group), is_commit: false }),
                };
                if kind == Some(ObjectType::Blob) {
                    continue;
                }
                let object = match repository.find_object(id, None) {
                    Err(error) if error.code() == ErrorCode::NotFound => continue,
                    found => found?,
                };
                if let Some(commit) = object.as_commit() {
                    owner.is_commit = true;
                    if !self.boundary.contains(&ObjectId(id)) {
                        pending.extend(commit.parent_ids().map(|parent| (parent, None)));
                    }
                    pending.push((commit.tree_id(), None));
                } else if let Some(tree) = object.as_tree() {
                    // A submodule's commit belongs to another repository.
                    let entries = tree.iter().map(|entry| (entry.id(), entry.kind()));
                    pending.extend(entries.filter(|(id, kind)| {
                        *kind != Some(ObjectType::Commit) && !kept.contains(&ObjectId(*id))
                    }));
                } else if let Some(tag) = object.as_tag() {
                    pending.push((tag.target_id(), tag.target_type()));
                }
            }
        }
        Ok(owners)
    }

    /// Saves `refs` in a self-contained bundle at `path`, and reads it back. A bundle is only a
    /// list of refs and a pack, so we write it: `git bundle create` reads the refs again, takes
    /// quadratic time over them, and fails in a partial clone.
    ///
    /// A bundle cannot say where a shallow history ends, and `git gc` forgets. If that matters, the
    /// result is a second file with the lines for the repository's `shallow`.
    pub fn bundle(&self, refs: &[&Ref], path: &Path) -> Result<Option<PathBuf>> {
        let objects = self.reachable(refs.iter().map(|saved| saved.id))?;
        let line =
            |saved: &&Ref| [format!("{} ", saved.id).as_bytes(), &saved.name, b"\n"].concat();
        let heads: Vec<u8> = refs.iter().flat_map(line).collect();

        let stem = self.git_dir.join("objects/pack/saved");
        let git = Git::isolated(&self.git_dir).args(["pack-objects", "-q", "--delta-base-offset"]);
        let name = git
            .args([&stem])
            .input_lines(&objects)
            .run()?
            .or(|stderr| cannot_save(path, stderr))?;
        let pack = stem.with_file_name(format!("saved-{}.pack", name.trim().as_bstr()));
        let header = [b"# v2 git bundle\n", &heads[..], b"\n"].concat();
        let written = File::open(&pack)
            .and_then(|pack| write_new(path, io::Read::chain(&header[..], pack)))
            .and_then(|()| fs::remove_file(&pack));
        written.map_err(|cause| cannot_save(path, cause))?;
        let remove_on_error = scopeguard::guard(path, |path| _ = files::remove(path));
        self.verify_bundle(path, &heads, &objects)?;

        let boundary = to_lines(objects.iter().filter(|id| self.boundary.contains(id)));
        let shallow_file = (!boundary.is_empty()).then(|| path.with_added_extension("shallow"));
        if let Some(file) = &shallow_file {
            write_new(file, boundary.as_bytes()).map_err(|cause| cannot_save(file, cause))?;
        }
        scopeguard::ScopeGuard::into_inner(remove_on_error);
        Ok(shallow_file)
    }

    /// Unpacks the bundle into an empty repository. `git bundle verify` does not look at the pack.
    fn verify_bundle(&self, bundle: &Path, heads: &[u8], objects: &[ObjectId]) -> Result<()> {
        let empty = self.git_dir.with_file_name("proof.git");
        write_bare(&empty, &[])?;
        let git = Git::isolated(&empty).args(["bundle", "unbundle"]).args([bundle]);
        let listed = git.run()?.or(|stderr| cannot_save(bundle, stderr))?;
        let git = Git::isolated(&empty).args(["cat-file", "--buffer", "--batch-check=ok"]);
        let found = git.input_lines(objects).run()?.or(|stderr| cannot_save(bundle, stderr))?;
        if listed == heads && found.lines().filter(|line| line == b"ok").count() == objects.len() {
            return Ok(());
        }
        Err(cannot_save(bundle, "it does not read back as it was written"))
    }
}

/// Writes a file that must not exist yet. It is safe from a power cut once this returns.
fn write_new(path: &Path, mut content: impl io::Read) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    io::copy(&mut content, &mut file)?;
    file.persist_noclobber(path)?.sync_all()?;
    File::open(folder)?.sync_all()
}

fn cannot_save(path: &Path, cause: impl Display) -> Error {
    Error::state(
        format!("no ref was removed, since {} cannot be saved: {cause}", path.display()),
        "give --bundle a new file, on a disk with room",
    )
}
