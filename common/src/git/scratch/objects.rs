//! Reads and writes commits and blobs through git2, which spares a process for each.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use bstr::{BString, ByteSlice};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use git2::{IndexEntry, IndexTime, ObjectType, Oid};
use rayon::prelude::*;

use super::Scratch;
use crate::git::command::{Finished, Git, parse};
use crate::model::{CommitId, Delta, Entry, Mode, ObjectId, Tip, TreeId};
use crate::{Error, Result, files};

const IDENTITY: &str = "landgate <landgate@localhost>";

/// A parsed commit.
#[derive(Clone, Debug)]
pub struct Commit {
    pub id: CommitId,
    pub tree: TreeId,
    /// These are all the recorded parents, even those that a shallow clone lacks.
    pub parents: Vec<CommitId>,
    /// This holds the name, the email address and the date.
    pub author: BString,
    committed_at: i64,
    pub message: BString,
    /// The author and the message may be in another encoding than UTF-8.
    pub(super) declares_encoding: bool,
    /// jj made it, and records a conflict in it.
    pub(super) has_jj_conflict: bool,
}

impl Commit {
    pub fn tip(&self) -> Tip {
        Tip { commit: self.id, tree: self.tree }
    }
}

/// The contents of a commit to write. `write_commit` makes its id depend on these alone, never on
/// the user or the clock.
pub struct NewCommit<'a> {
    pub tree: TreeId,
    pub parents: &'a [CommitId],
    pub author: Option<&'a [u8]>,
    pub message: &'a [u8],
}

impl<'a> NewCommit<'a> {
    pub fn new(tree: TreeId, parents: &'a [CommitId]) -> Self {
        Self { tree, parents, author: None, message: b"Landing tree\n" }
    }

    /// Takes the author and the message of `original`.
    pub fn copying(self, original: &'a Commit) -> Self {
        Self { author: Some(&original.author), message: &original.message, ..self }
    }
}

impl Scratch {
    pub fn commit(&self, id: CommitId) -> Result<Commit> {
        let data = self.blob(id.into())?;
        let (header, message) = data.split_once_str("\n\n").unwrap_or((&data, b""));
        let fields =
            |name: &'static [u8]| header.lines().filter_map(move |it| it.strip_prefix(name));
        let field = |name| fields(name).next().unwrap_or_default();
        let time = field(b"committer ").rsplit_str(" ").nth(1);
        Ok(Commit {
            id,
            tree: parse(field(b"tree "))?,
            parents: fields(b"parent ").map(parse).collect::<Result<_>>()?,
            author: field(b"author ").into(),
            committed_at: time.and_then(|time| parse(time).ok()).unwrap_or(0),
            message: message.into(),
            declares_encoding: !field(b"encoding ").is_empty(),
            has_jj_conflict: !field(b"jj:trees ").is_empty(),
        })
    }

    pub fn tip(&self, id: CommitId) -> Result<Tip> {
        Ok(self.commit(id)?.tip())
    }

    /// Peels `id` to a commit, and applies a suffix such as `~2`.
    pub fn peel(&self, id: ObjectId, suffix: &str) -> Result<Option<CommitId>> {
        if suffix.is_empty() && self.is_commit(id.0)? {
            return Ok(Some(CommitId(id.0)));
        }
        let git = self.git().args(["rev-parse", "--verify", "--quiet"]);
        Ok(parse(&git.args([format!("{id}{suffix}^{{commit}}")]).run()?.stdout).ok())
    }

    pub fn write_commit(&self, new: NewCommit<'_>) -> Result<Tip> {
        // A commit older than its parents would make git's walks through history longer.
        let mut time = 1_000_000_000;
        let mut header = format!("tree {}\n", new.tree);
        for &parent in new.parents {
            time = self.commit(parent)?.committed_at.max(time);
            header += &format!("parent {parent}\n");
        }
        let committer = format!("{IDENTITY} {time} +0000");
        let author = new.author.unwrap_or(committer.as_bytes());
        let last_line = format!("\ncommitter {committer}\n\n");
        let text = [header.as_bytes(), b"author ", author, last_line.as_bytes(), new.message];
        Ok(Tip {
            commit: CommitId(self.write(ObjectType::Commit, &text.concat())?),
            tree: new.tree,
        })
    }

    pub fn blob(&self, id: ObjectId) -> Result<Vec<u8>> {
        let objects = self.handle()?.odb()?;
        Ok(self.read_or_fetch(id.0, || objects.read(id.0))?.data().to_vec())
    }

    /// Reads an object that must be of this `kind`. A crafted tree can call a blob a folder.
    pub(super) fn read(&self, kind: ObjectType, id: Oid) -> Result<Vec<u8>> {
        let objects = self.handle()?.odb()?;
        let object = self.read_or_fetch(id, || objects.read(id))?;
        if object.kind() != kind {
            return Err(Error::scratch(format_args!("{id} is not a {kind}")));
        }
        Ok(object.data().to_vec())
    }

    /// Returns the lines that each file of `delta` has only in its new version. It passes over what is
    /// too large to be source code.
    pub fn added_lines(&self, delta: &Delta) -> Result<String> {
        const MAX_FILE_BYTES: usize = 1 << 20;
        let text_of = |entry: Option<Entry>| match entry {
            Some(file) if file.is_regular() && self.size(file.id)? <= MAX_FILE_BYTES => {
                self.blob(file.id)
            }
            _ => Ok(Vec::new()),
        };
        let mut added = String::new();
        for change in delta.files.values().filter(|change| change.new.is_some()) {
            let old = text_of(change.old)?;
            let old: HashSet<&[u8]> = old.lines().collect();
            for line in text_of(change.new)?.lines().filter(|line| !old.contains(line)) {
                added += &line.to_str_lossy();
                added.push('\n');
            }
        }
        Ok(added)
    }

    pub fn write_blob(&self, content: &[u8]) -> Result<ObjectId> {
        self.write(ObjectType::Blob, content).map(ObjectId)
    }

    /// Merges three versions of a file with git2, whose diff is not git's. So the blob, or `None` for
    /// a conflict, is only what git is likely to give.
    pub fn guess_merge(&self, versions: [ObjectId; 3]) -> Result<Option<ObjectId>> {
        let never = IndexTime::new(0, 0);
        let [base, ours, theirs] = versions.map(|id| {
            // Asking for the size also fetches a blob that a partial clone lacks.
            self.size(id).map(|size| IndexEntry {
                ctime: never,
                mtime: never,
                dev: 0,
                ino: 0,
                mode: Mode::File as u32,
                uid: 0,
                gid: 0,
                file_size: size as u32,
                id: id.0,
                flags: 0,
                flags_extended: 0,
                path: b"file".into(),
            })
        });
        let base = base?;
        let ours = ours?;
        let theirs = theirs?;
        // Where the result is an empty side, git2 would read it through a null pointer.
        if [&ours, &theirs].iter().any(|side| side.file_size == 0) {
            return Ok(None);
        }
        let merged = self.handle()?.merge_file_from_index(&base, &ours, &theirs, None)?;
        if !merged.is_automergeable() {
            return Ok(None);
        }
        self.write_blob(merged.content()).map(Some)
    }

    /// Deletes all of this repository's own objects, but for the first of `wanted` that fit in `bytes`.
    pub fn delete_all_but(&self, wanted: impl IntoIterator<Item = ObjectId>, mut bytes: u64) {
        let mut kept = HashSet::new();
        for path in wanted.into_iter().map(|id| self.loose_path(id.0)) {
            if let Ok(file) = path.metadata()
                && file.len() <= bytes
                && kept.insert(path)
            {
                bytes -= file.len();
            }
        }
        // There are thousands of files, so all cores delete them.
        files::children(&self.objects_dir()).par_iter().for_each(|folder| {
            for file in files::children(folder) {
                if !kept.contains(&file) {
                    _ = files::remove(&file);
                }
            }
            _ = fs::remove_dir(folder);
        });
    }

    fn loose_path(&self, id: Oid) -> PathBuf {
        let name = id.to_string();
        self.objects_dir().join(&name[..2]).join(&name[2..])
    }

    pub fn size(&self, id: ObjectId) -> Result<usize> {
        let objects = self.handle()?.odb()?;
        self.read_or_fetch(id.0, || objects.read_header(id.0)).map(|(size, _)| size)
    }

    pub fn has(&self, id: impl Into<ObjectId>) -> Result<bool> {
        Ok(self.handle()?.odb()?.exists(id.into().0))
    }

    /// Copies what `revisions` lead to into the repository that `receiver` works in, except for the
    /// objects that are borrowed.
    pub(in crate::git) fn copy_objects(
        &self,
        revisions: &[String],
        receiver: Git,
    ) -> Result<Finished> {
        let git = self.git().args(["pack-objects", "--revs", "--local", "--stdout", "-q"]);
        let pack = git.input_lines(revisions).output()?;
        receiver.args(["unpack-objects", "-q"]).input(&pack).run()
    }

    /// Tests an untrusted id, which may be that of any object or of none.
    pub fn has_commit(&self, id: CommitId) -> Result<bool> {
        Ok(self.has(id)? && self.is_commit(id.0)?)
    }

    /// Writes a loose object. git2 would compress it, and first list every pack folder again in search
    /// of it, which takes most of the time of a long plan.
    pub(super) fn write(&self, kind: ObjectType, content: &[u8]) -> Result<Oid> {
        let id = Oid::hash_object(kind, content)?;
        let path = self.loose_path(id);
        let store = || -> io::Result<()> {
            let mut object = ZlibEncoder::new(Vec::new(), Compression::none());
            object
                .write_all(&[format!("{kind} {}\0", content.len()).as_bytes(), content].concat())?;
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            files::write_atomically(&path, &object.finish()?)
        };
        if !path.exists() {
            store().map_err(Error::scratch)?;
        }
        Ok(id)
    }

    fn is_commit(&self, id: Oid) -> Result<bool> {
        let objects = self.handle()?.odb()?;
        Ok(self.read_or_fetch(id, || objects.read(id))?.kind() == ObjectType::Commit)
    }
}
