//! Puts a check's commands in a bubblewrap sandbox. `docs/security.md` says what that protects.

mod advice;
mod mounts;
mod toolchains;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use self::advice::{INSTALL_BUBBLEWRAP, how_to_allow};
pub use self::advice::{UNLANDED_SETUP, what_is_withheld};
use self::mounts::{Mount, Mounts};
pub use self::toolchains::{has_caches, keep_only_caches};
use super::env::{Environment, callers_path};
use crate::config::{HostPath, SandboxTable};
use crate::model::Measurement;
use crate::process::{Job, Marker, RESOLV_CONF, Role, SlirpPrograms, capture};
use crate::{TreeError, files};

/// The reason for which a check is unmeasured says this, if it never ran.
const NO_SANDBOX: &str = "could not be put in a sandbox";

/// The home folder of a check whose caller has none.
const SPARE_HOME: &str = "/home/landgate";

/// What the sandboxes of one run have in common.
#[derive(Clone)]
pub struct Sandbox {
    pub table: SandboxTable,
    /// The caller's home. In the sandbox, a private folder stands in its place.
    pub home: PathBuf,
    bubblewrap: Option<PathBuf>,
    mounts: Mounts,
    /// These hold the caller's own files: the home, the repository, the state and the signing key.
    private: Vec<PathBuf>,
    network: Network,
}

/// What a command gets where it may use the network.
#[derive(Clone)]
enum Network {
    Hosts,
    /// It reaches other hosts, but not this one's loopback or abstract sockets.
    Own(SlirpPrograms),
    /// It must not have the host's, and a program for the other is missing.
    None,
}

/// The folders on the host that are one check's own.
pub struct Folders {
    pub tree: PathBuf,
    /// This is its `TMPDIR`.
    pub tmp: PathBuf,
    pub home: PathBuf,
    /// It sees this one as `/tmp`.
    pub system_tmp: PathBuf,
    /// Its checkout borrows git's objects from this one, which it can only read.
    pub objects: PathBuf,
}

impl Sandbox {
    /// A check can read nothing of the `private` paths.
    pub fn new(table: SandboxTable, environment: &Environment, mut private: Vec<PathBuf>) -> Self {
        let home = dirs::home_dir().filter(|it| it.is_absolute() && real(it).parent().is_some());
        let home = home.unwrap_or_else(|| SPARE_HOME.into());
        private = private.iter().chain([&home]).map(|path| real(path)).collect();

        let expand = |paths: &[HostPath]| Vec::from_iter(paths.iter().map(|it| it.expand(&home)));
        let mut mounts = Mounts::new(&home, &expand(&table.write));
        let toolchains = toolchains::find(environment, &home, &private, &mounts);
        let named = expand(&table.read);
        for path in toolchains.readable.iter().chain(&named) {
            // Only what lies inside a private folder can be opened, never the whole of it.
            if !private.contains(&real(path)) {
                mounts.allow_reading(path);
            }
        }
        let opened = Vec::from_iter(named.iter().map(|path| real(path)));
        let credentials = Vec::from_iter(toolchains.hidden.iter().map(|path| real(path)));
        let hidden = credentials.iter().filter(|path| !opened.contains(path));
        for path in hidden.chain(&private) {
            mounts.hide(path.clone());
        }
        Self { table, home, bubblewrap: find("bwrap"), mounts, private, network: Network::Hosts }
    }

    /// The same sandbox for a stranger's code, which never gets the host's network.
    pub fn for_untrusted(&self) -> Self {
        let network = match (find("unshare"), find("slirp4netns")) {
            (Some(unshare), Some(slirp4netns)) => {
                Network::Own(SlirpPrograms { unshare, slirp4netns })
            }
            _ => Network::None,
        };
        Self { network, ..self.clone() }
    }

    pub fn is_for_untrusted(&self) -> bool {
        !matches!(self.network, Network::Hosts)
    }

    /// Says how the network differs from the host's, for a `setup` that has failed.
    pub fn advice_on_network(&self) -> Option<&'static str> {
        match self.network {
            Network::Hosts => None,
            Network::Own(_) => {
                Some("a change from a fork cannot reach this machine's loopback, or a proxy there")
            }
            Network::None => {
                Some("a change from a fork has no network unless slirp4netns is installed")
            }
        }
    }

    /// Fails if it is plain, without a try, that no sandbox can be made.
    pub fn require_possible(&self) -> Result<&Path, TreeError> {
        let no_sandbox = |cause: &str, remedy: &str| {
            Err(TreeError::unmeasured(format!("{NO_SANDBOX}: {cause}"), remedy))
        };
        for path in self.table.write.iter().map(|path| path.expand(&self.home)) {
            let shown = path.display();
            let Ok(real) = path.canonicalize() else {
                let cause = format!("{shown}, which `[sandbox] write` names, does not exist");
                return no_sandbox(&cause, "create it, or take it out of `write`");
            };
            if let Some(inner) = self.private.iter().find(|it| it.starts_with(&real)) {
                let cause = format!("`[sandbox] write` would let it alter {}", inner.display());
                return no_sandbox(&cause, &format!("name a folder inside {shown} instead"));
            }
        }
        match &self.bubblewrap {
            Some(program) => Ok(program),
            None if cfg!(target_os = "linux") => {
                no_sandbox("bwrap is not on PATH", INSTALL_BUBBLEWRAP)
            }
            None => no_sandbox(
                "that needs Linux",
                "use a Linux machine; for your own code, give --config a copy of the policy without `[sandbox]`",
            ),
        }
    }

    /// Makes a sandbox that runs nothing, to see whether that works here.
    pub fn probe(&self) -> Result<(), TreeError> {
        let mut command = Command::new(self.require_possible()?);
        command.args(isolation(false)).args(["--ro-bind", "/", "/"]).args(kernel_folders());
        let cause = match capture(command.args(["/bin/sh", "-c", ":"]), Vec::new()) {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        Err(TreeError::unmeasured(format!("{NO_SANDBOX}: {cause}"), how_to_allow()))
    }

    /// Starts `command` in a new sandbox, in which it can also read the file `input`.
    pub(super) fn start(
        &self,
        command: &Command,
        folders: &Folders,
        input: Option<&Path>,
        role: Role,
        marker: &Marker,
    ) -> io::Result<Job> {
        let mut mounts = self.mounts.clone();
        mounts.add(Path::new("/tmp"), Mount::Private(folders.system_tmp.clone()));
        mounts.add(&self.home, Mount::Private(folders.home.clone()));
        for folder in [&folders.tree, &folders.tmp] {
            mounts.add(folder, Mount::Private(folder.clone()));
        }
        for path in input.into_iter().chain([folders.objects.as_path()]) {
            mounts.add(path, Mount::Read);
        }

        let (has_network, slirp) = match &self.network {
            _ if !self.table.network && role != Role::Download => (false, None),
            Network::Hosts => (true, None),
            Network::Own(programs) => (true, Some(programs)),
            Network::None => (false, None),
        };
        let fixed =
            [isolation(has_network), kernel_folders(), vec!["--tmpfs", "/var/tmp"]].concat();
        let mut options: Vec<OsString> = fixed.into_iter().map(Into::into).collect();
        options.extend(mounts.prepare()?);
        if slirp.is_some()
            && let Ok(resolv_conf) = Path::new("/etc/resolv.conf").canonicalize()
        {
            // The check cannot write beside its checkout, so this is no link of its making.
            let own = folders.tree.with_file_name("resolv.conf");
            files::remove(&own).and_then(|()| fs::write(&own, RESOLV_CONF))?;
            options.extend(["--ro-bind".into(), own.into(), resolv_conf.into()]);
        }
        options.extend(["--remount-ro", "/", "--chdir"].map(Into::into));
        options.push(folders.tree.clone().into());
        // bubblewrap itself must not be given these: `LD_LIBRARY_PATH` may name the tree.
        for (name, value) in command.get_envs() {
            let setting = value.map(|value| [OsStr::new("--setenv"), name, value]);
            options.extend(setting.into_iter().flatten().map(Into::into));
        }
        let program = self.bubblewrap.as_deref().ok_or(io::ErrorKind::NotFound)?;
        let argv = [command.get_program()].into_iter().chain(command.get_args());
        Job::start_in_sandbox(program, slirp, &options, &Vec::from_iter(argv), role, marker)
    }
}

pub(super) fn not_made() -> Measurement {
    Measurement::unmeasured(NO_SANDBOX, how_to_allow())
}

fn find(program: &str) -> Option<PathBuf> {
    callers_path().map(|folder| folder.join(program)).find(|file| file.is_file())
}

fn real(path: &Path) -> PathBuf {
    files::real_path(path).unwrap_or_else(|_| path.to_owned())
}

/// The options that cut a sandbox off from the host's processes, terminal and network.
fn isolation(has_network: bool) -> Vec<&'static str> {
    let mut options = vec!["--unshare-all", "--unshare-user", "--new-session", "--die-with-parent"];
    if has_network {
        options.push("--share-net");
    }
    // In a user namespace of its own, root could mount the host's control groups, which it owns.
    if is_root() {
        options.extend(["--cap-drop", "ALL", "--disable-userns"]);
    }
    options
}

fn kernel_folders() -> Vec<&'static str> {
    let mut options = vec!["--dev", "/dev", "--proc", "/proc"];
    // Root needs no capability to write to `/proc/sys`, and from there could run a program on the host.
    if is_root() {
        options.extend(["--remount-ro", "/proc"]);
    }
    options
}

fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}
