//! Reads the user's repository: its config, worktrees, refs and revision names. The only write is
//! `delete_refs`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bstr::{BString, ByteSlice};

use super::command::{Git, parse};
use super::jj::JjWorkspace;
use super::settings::Settings;
use crate::model::leaks::{Ref, WantedRefs};
use crate::model::{ChangeName, CommitId, ObjectId};
use crate::text::short_ref;
use crate::{Error, Result, files};

/// The repository that landgate was run in, with its config.
pub struct UserRepo {
    pub(super) git_dir: PathBuf,
    /// This is the git directory that all worktrees share.
    pub common_dir: PathBuf,
    pub work_tree: Option<PathBuf>,
    /// The jj workspace that landgate was run in. It may lie apart from `work_tree`.
    pub jj: Option<JjWorkspace>,
    pub(super) settings: Settings,
}

/// Where a run first found its repository. It is looked for there if the current folder is removed.
#[derive(Default)]
pub struct FirstFound(OnceLock<Place>);

struct Place {
    root: PathBuf,
    git_dir: PathBuf,
}

impl FirstFound {
    /// Finds the repository as [`UserRepo::discover`] does, or else where it was the first time.
    pub(crate) fn discover(&self, folder: Option<&Path>) -> Result<UserRepo> {
        if let Some(Place { root, git_dir }) = self.0.get()
            && files::is_current_folder_removed()
        {
            if root.exists() && git_dir.exists() {
                return UserRepo::discover(Some(root));
            }
            return Err(Error::repository(
                format!("{} has been removed while landgate was using it", root.display()),
                "put it back, or start landgate in another clone",
            ));
        }
        let user = UserRepo::discover(folder)?;
        self.0
            .get_or_init(|| Place { root: user.root().to_owned(), git_dir: user.git_dir.clone() });
        Ok(user)
    }
}

impl UserRepo {
    pub fn discover(folder: Option<&Path>) -> Result<Self> {
        let starts_here = folder.is_none_or(Path::is_relative);
        if starts_here && files::is_current_folder_removed() {
            return Err(Error::repository(
                files::CURRENT_FOLDER_REMOVED,
                "change to a folder in a clone, or give its full path with -C DIR",
            ));
        }
        let jj = JjWorkspace::around(folder.unwrap_or(Path::new(".")));
        if let Some(workspace) = jj.as_ref().filter(|it| !it.is_known_to_git()) {
            return Ok(Self {
                jj: jj.clone(),
                ..Self::discover(Some(&workspace.colocated_root()?))?
            });
        }
        let found = Git::discover(folder)
            .args(["rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir"])
            .args(["--show-object-format", "--is-inside-work-tree", "--show-toplevel"])
            .run()?;
        // Without a work tree only `--show-toplevel` fails, so the exit code is not checked.
        let answers: Vec<&[u8]> = found.stdout.lines().collect();
        let [git_dir, common_dir, format, _, work_tree @ ..] = &answers[..] else {
            return Err(Error::repository(
                format!("no git repository can be read here: {}", found.stderr),
                "run landgate inside a clone, or name one with -C DIR",
            ));
        };
        if *format != b"sha1" {
            let format = format.as_bstr();
            return Err(Error::repository(
                format!(
                    "this repository uses {format} object ids (SHA-256), which libgit2 cannot read"
                ),
                "use landgate on a SHA-1 repository",
            ));
        }
        let git_dir = path(git_dir);
        let listing =
            Git::reading(&git_dir).args(["config", "--list", "-z"]).run()?.or(unreadable)?;
        Ok(Self {
            git_dir,
            common_dir: path(common_dir),
            work_tree: work_tree.first().copied().map(path),
            jj,
            settings: Settings::parse(&listing),
        })
    }

    pub(super) fn git(&self) -> Git {
        Git::reading(&self.git_dir).in_folder(self.root())
    }

    fn read(&self, args: &[&str]) -> Result<BString> {
        self.git().args(args).run()?.or(unreadable)
    }

    /// Returns the folder that a relative remote path starts from.
    pub fn root(&self) -> &Path {
        self.work_tree.as_deref().unwrap_or(&self.git_dir)
    }

    /// Returns where in the work tree landgate was started, unless that is its root.
    pub fn current_subfolder(&self) -> Option<PathBuf> {
        let here = std::env::current_dir().ok()?;
        let folder = here.strip_prefix(self.work_tree.as_ref()?).ok()?;
        folder.file_name().map(|_| folder.to_owned())
    }

    pub(super) fn shallow_file(&self) -> PathBuf {
        self.common_dir.join("shallow")
    }

    /// Tells whether writing at `path` would write inside the repository.
    pub fn contains(&self, path: &Path) -> bool {
        self.folders().any(|root| path.starts_with(root))
    }

    /// Lists the git directory, this work tree and the main one.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        let main_checkout =
            if self.common_dir.ends_with(".git") { self.common_dir.parent() } else { None };
        let roots = [Some(self.common_dir.as_path()), self.work_tree.as_deref(), main_checkout];
        roots.into_iter().flatten()
    }

    pub fn signs_commits(&self) -> bool {
        self.settings.is_true("commit.gpgsign")
    }

    /// The names of the merge drivers that the user's config defines.
    pub fn merge_drivers(&self) -> Vec<String> {
        self.settings.subsections("merge", "driver").map(|(name, _)| name).collect()
    }

    pub fn remote_names(&self) -> Vec<String> {
        let names = self.settings.subsections("remote", "url").map(|(name, _)| name);
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Returns the remote's URL as the config has it. It may hold a password.
    pub fn configured_url(&self, remote: &str) -> Option<String> {
        self.settings.all(&format!("remote.{remote}.url")).next()
    }

    /// Returns the remote's URL after `insteadOf` has rewritten it.
    pub fn rewritten_url(&self, remote: &str) -> Result<String> {
        Ok(self.read(&["ls-remote", "--get-url", "--", remote])?.trim().as_bstr().to_string())
    }

    /// Lists the files in the index, relative to the work tree's root.
    pub fn tracked_files(&self) -> Result<Vec<PathBuf>> {
        let git = self.git().in_work_tree(self.root()).set("core.fsmonitor", "false");
        let listing = git.args(["ls-files", "-z"]).run()?.or(unreadable)?;
        Ok(listing.split_str("\0").filter(|file| !file.is_empty()).map(path).collect())
    }

    /// Maps the full name of each ref under any of `prefixes` to its id.
    pub fn refs(&self, prefixes: &[&str]) -> Result<BTreeMap<String, ObjectId>> {
        let listing = self
            .read(&[&["for-each-ref", "--format=%(objectname) %(refname)"], prefixes].concat())?;
        let refs = listing.lines().filter_map(|line| line.split_once_str(" "));
        refs.map(|(id, name)| Ok((name.as_bstr().to_string(), parse(id)?))).collect()
    }

    /// Lists each worktree's folder, with the commit that it has checked out.
    pub fn checkouts(&self) -> Result<Vec<(PathBuf, CommitId)>> {
        let heads = self.worktrees_with(b"HEAD ")?.into_iter();
        // Where the git directory is kept apart from the main work tree, git lists it in that one's place.
        let main = if self.git_dir == self.common_dir { self.work_tree.as_ref() } else { None };
        let real = |folder: PathBuf| match main {
            Some(main) if folder == self.common_dir => main.clone(),
            _ => folder,
        };
        Ok(heads.filter_map(|(folder, head)| Some((real(folder), parse(&head).ok()?))).collect())
    }

    /// Lists the git directory of each work tree, the main one's first.
    pub(super) fn git_dirs(&self) -> Vec<PathBuf> {
        let mut git_dirs = files::children(&self.common_dir.join("worktrees"));
        git_dirs.retain(|git_dir| git_dir.join("HEAD").exists());
        git_dirs.insert(0, self.common_dir.clone());
        git_dirs
    }

    /// Opens the repository that `remote` pushes to, if that is a folder whose checkout a push moves.
    pub fn remote_with_checkout(&self, remote: &str) -> Option<Self> {
        let push_url = self.settings.get(&format!("remote.{remote}.pushurl"));
        let url = push_url.or_else(|| self.configured_url(remote))?;
        let folder = self.root().join(url.strip_prefix("file://").unwrap_or(&url));
        // This spares a bare repository the git commands.
        if [".git", "index", "worktrees"].iter().all(|name| !folder.join(name).exists()) {
            return None;
        }
        let other = Self::discover(Some(&folder)).ok()?;
        let setting = other.settings.get("receive.denycurrentbranch")?;
        setting.eq_ignore_ascii_case("updateInstead").then_some(other)
    }

    /// Lists each worktree's folder, with one field of its entry in `git worktree list`.
    fn worktrees_with(&self, name: &[u8]) -> Result<Vec<(PathBuf, BString)>> {
        let listing = self.read(&["worktree", "list", "--porcelain", "-z"])?;
        let checkouts = listing.split_str("\0\0").filter_map(|record| {
            let field =
                |name: &[u8]| record.split_str("\0").find_map(|field| field.strip_prefix(name));
            Some((path(field(b"worktree ")?), field(name)?.into()))
        });
        Ok(checkouts.collect())
    }

    /// Names the remote that a partial clone fetches its missing objects from.
    pub(super) fn promisor(&self) -> Option<String> {
        let marked = |name: &String| self.settings.is_true(&format!("remote.{name}.promisor"));
        self.settings
            .get("extensions.partialclone")
            .or_else(|| self.remote_names().into_iter().find(marked))
    }

    /// Resolves each revision to a commit. They go by standard input, so none can be an option.
    pub fn resolve(&self, revisions: &[&str]) -> Result<Vec<Option<CommitId>>> {
        if revisions.is_empty() {
            return Ok(Vec::new());
        }
        let git = self.git().args(["cat-file", "--batch-check=%(objectname)"]);
        let commits = revisions.iter().map(|revision| format!("{revision}^{{commit}}"));
        let listing = git.input_lines(commits).run()?.stdout;
        // git gives up at a revision such as `topic@{upstream}` with no upstream.
        let answers = listing.lines().map(|line| parse(line).ok());
        Ok(answers.chain(std::iter::repeat(None)).take(revisions.len()).collect())
    }

    /// Resolves the names of changes. In a jj workspace, `@` is jj's, and so is a name that git does not know.
    pub fn resolve_changes(&self, names: &[&str]) -> Result<Vec<Option<CommitId>>> {
        let mut commits = self.resolve(names)?;
        let Some(jj) = &self.jj else { return Ok(commits) };
        for (&name, commit) in names.iter().zip(&mut commits) {
            if name == "HEAD" && !jj.is_known_to_git() {
                *commit = jj.head()?.map(|head| head.commit);
            } else if commit.is_none() || name.trim_end_matches('-') == "@" {
                *commit = match &jj.revisions(name)?[..] {
                    [only] => Some(only.commit),
                    [] => None,
                    _ => {
                        let cause = format!("`{name}` names several commits");
                        return Err(Error::change(cause, "name one, by its commit id"));
                    }
                };
            }
        }
        Ok(commits)
    }

    /// Finds a name for `commit` that outlasts `typed`, if that is `HEAD` or the like: a branch, or else an id.
    pub fn lasting_name(&self, typed: &str, commit: CommitId) -> Result<Option<String>> {
        if !typed.starts_with("HEAD") && !typed.starts_with('@') {
            return Ok(None);
        }
        if let Some(jj) = &self.jj {
            return Ok(jj.revisions(&commit.to_string())?.pop().map(|it| it.change_id));
        }
        Ok(Some(self.full_name(typed)?.map_or_else(|| commit.short(), |it| typable(&it))))
    }

    /// Returns the full name of the ref that `revision` resolves to, if it is a ref.
    pub fn full_name(&self, revision: &str) -> Result<Option<String>> {
        let git = self.git().args(["rev-parse", "--verify", "--quiet", "--symbolic-full-name"]);
        let name = git.args(["--end-of-options", revision]).run()?.stdout;
        Ok(Some(name.trim().as_bstr().to_string()).filter(|name| name.starts_with("refs/")))
    }

    /// Parses `revision` as a remote-tracking name in any spelling, even if the clone lacks it.
    pub fn tracking_name(&self, revision: &str) -> Result<Option<TrackingName>> {
        let (name, suffix) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let remotes = self.remote_names();
        let name = if name.contains("@{") {
            let full_name = self.full_name(name)?;
            full_name.filter(|name| name.starts_with("refs/remotes/")).unwrap_or_default()
        } else if remotes.iter().any(|remote| remote == name) {
            let shadows =
                self.refs(&[&format!("refs/heads/{name}"), &format!("refs/tags/{name}")])?;
            if shadows.is_empty() { format!("{name}/HEAD") } else { String::new() }
        } else {
            name.to_owned()
        };
        let name =
            name.strip_prefix("refs/remotes/").or(name.strip_prefix("remotes/")).unwrap_or(&name);
        // The longest name is tried first, since a remote's name may hold a slash.
        Ok(remotes.into_iter().rev().find_map(|remote| {
            let branch = name.strip_prefix(&remote)?.strip_prefix('/')?.to_owned();
            Some(TrackingName { remote, branch, suffix: suffix.to_owned() })
        }))
    }

    /// Lists the refs of `remote` that its refspecs would store at `local`, most specific first.
    pub(super) fn sources_of(&self, remote: &str, local: &str) -> Vec<String> {
        let matching = |refspec: String| {
            let (source, destination) = refspec.trim_start_matches('+').split_once(':')?;
            let source = match destination.split_once('*') {
                Some((start, end)) => {
                    source.replace('*', local.strip_prefix(start)?.strip_suffix(end)?)
                }
                None if destination == local => source.to_owned(),
                None => return None,
            };
            Some((destination.len(), source))
        };
        let key = format!("remote.{remote}.fetch");
        let mut sources: Vec<_> = self.settings.all(&key).filter_map(matching).collect();
        sources.sort_by_key(|(length, _)| std::cmp::Reverse(*length));
        sources.into_iter().map(|(_, source)| source).collect()
    }

    /// Returns the leaked refs, and the objects that all other refs and every `HEAD` point at.
    pub fn leaked_and_kept(&self) -> Result<(Vec<Ref>, Vec<ObjectId>)> {
        let refs = list(&self.common_dir, &[])?;
        let mut kept: Vec<ObjectId> =
            self.checkouts()?.into_iter().map(|(_, head)| head.into()).collect();
        // An unborn branch is listed with an id of zeros.
        kept.retain(|head| !head.0.is_zero());

        let mut wanted = WantedRefs { patterns: self.refspec_patterns(), named: HashSet::new() };
        wanted.named.extend(symref_chain(&self.common_dir, "HEAD".into())?);
        for git_dir in &self.git_dirs()[1..] {
            wanted.named.extend(symref_chain(git_dir, "HEAD".into())?);
            for own in list(git_dir, &["refs/bisect", "refs/worktree", "refs/rewritten"])? {
                kept.push(own.id);
                if own.target.is_some() {
                    wanted.named.extend(symref_chain(git_dir, own.name)?);
                }
            }
        }
        for alias in refs.iter().filter(|found| found.target.is_some()) {
            if wanted.holds(&alias.name) {
                wanted.named.extend(symref_chain(&self.common_dir, alias.name.clone())?);
            }
        }
        let (others, leaked): (Vec<Ref>, _) =
            refs.into_iter().partition(|found| wanted.holds(&found.name));
        kept.extend(others.iter().map(|other| other.id));
        Ok((leaked, kept))
    }

    /// Lists the patterns where fetches store refs, and where pushes take them from.
    fn refspec_patterns(&self) -> Vec<String> {
        let sides = |key| {
            self.settings.subsections("remote", key).map(|(_, refspec)| {
                let refspec = refspec.trim_start_matches('+');
                let (source, destination) = refspec.split_once(':').unwrap_or((refspec, ""));
                (source.to_owned(), destination.to_owned())
            })
        };
        sides("fetch").map(|sides| sides.1).chain(sides("push").map(|sides| sides.0)).collect()
    }

    /// Finds a commit that the reflog of one of `refs` holds, and that no ref leads to.
    pub fn held_by_reflogs_of(&self, refs: &[&Ref]) -> Result<Option<CommitId>> {
        let rev_list = |args: &[&str], input: &[u8]| {
            self.git().args(["rev-list"]).args(args).input(input).run()?.or(unreadable)
        };
        let names: Vec<u8> = refs.iter().flat_map(|it| [&it.name[..], b"\n"].concat()).collect();
        let logged = rev_list(&["--walk-reflogs", "--stdin"], &names)?;
        let unreached = rev_list(&["--max-count=1", "--stdin", "--not", "--all"], &logged)?;
        unreached.lines().next().map(parse).transpose()
    }

    /// Removes all of `refs`, or none if any has moved. A symbolic ref's target is left alone.
    pub fn delete_refs(&self, refs: &[&Ref], to_error: impl FnOnce(String) -> Error) -> Result<()> {
        let delete = |it: &&Ref| [[b"delete ", &it.name[..]].concat(), it.id.to_string().into()];
        // git does nothing until it reads `commit`, so truncated input removes no ref.
        let git = self.git().args(["update-ref", "--no-deref", "--stdin", "-z"]);
        let git = git.input(b"start\0").input_fields(refs.iter().flat_map(delete));
        git.input(b"commit\0").run()?.or(to_error).map(drop)
    }
}

/// Shortens a branch's full name, unless it would then be read as a pull request or a list.
pub(super) fn typable(full_name: &str) -> String {
    let short = short_ref(full_name);
    if ChangeName::if_read_as_revision(short).is_some() { short } else { full_name }.to_owned()
}

pub(super) fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub(super) fn unreadable(stderr: String) -> Error {
    Error::repository(
        format!("git cannot read your repository: {stderr}"),
        "mend what git names; `git fsck` tells more",
    )
}

/// A remote-tracking name such as `origin/topic~2`, split into its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrackingName {
    pub remote: String,
    pub branch: String,
    pub suffix: String,
}

impl TrackingName {
    pub fn full_name(&self) -> String {
        format!("refs/remotes/{}/{}", self.remote, self.branch)
    }
}

fn list(git_dir: &Path, prefixes: &[&str]) -> Result<Vec<Ref>> {
    let git = Git::reading(git_dir)
        .args(["for-each-ref", "--format=%(objectname) %(refname) %(symref)"])
        .args(prefixes);
    let listing = git.run()?.or(unreadable)?;
    let one = |line: &[u8]| {
        let mut fields = line.split_str(" ");
        let mut field = || fields.next().unwrap_or_default();
        let id = parse(field())?;
        let name = field().into();
        let target = field();
        Ok(Ref { id, name, target: (!target.is_empty()).then(|| target.into()) })
    };
    listing.lines().map(one).collect()
}

/// Lists every ref that the symbolic ref `name` leads through. git's listings give only the last.
fn symref_chain(git_dir: &Path, mut name: BString) -> Result<Vec<BString>> {
    let mut links = Vec::new();
    loop {
        let git = Git::reading(git_dir).args(["symbolic-ref", "--quiet", "--no-recurse"]);
        name = git.args([OsStr::from_bytes(&name)]).run()?.stdout.trim_ascii_end().into();
        if name.is_empty() || links.contains(&name) {
            return Ok(links);
        }
        links.push(name.clone());
    }
}
