//! A remote, a contributor who pushes to it, and the user's clone, with home and time pinned.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::run::{Invocation, Ran, finish};

/// `save` commits everything. `$ROOT` is the world's folder.
const PRELUDE: &str =
    "set -e; save() { git add -A; git commit -q --allow-empty -m \"${1:-edit}\"; }\n";

/// Under `root`: `remote.git`, `author` (the contributor's clone), `clone`, `home`, `state`, and
/// `bin`, which is first on landgate's `PATH`.
pub struct World {
    pub root: PathBuf,
    _folder: TempDir,
}

impl World {
    /// `script` writes the files of the first commit on `main`.
    pub fn new(script: &str) -> Self {
        let world = Self::empty();
        world.sh_in(
            ".",
            &format!(
                "git init -q --template= --bare -b main remote.git
                 git init -q --template= -b main author; cd author; git remote add origin $ROOT/remote.git
                 {script}
                 save first; git push -q origin main; git clone -q --no-local $ROOT/remote.git $ROOT/clone"
            ),
        );
        world
    }

    /// With no repository yet.
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let world = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        ["home", "bin"].iter().for_each(|name| fs::create_dir(world.path(name)).unwrap());
        world
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// Commits what `script` does on top of `main`, as pull request `number`. Gives its head.
    pub fn pull(&self, number: u32, script: &str) -> String {
        self.pull_from("main", number, script)
    }

    /// The contributor's branch for pull request 1 is `pr1`, so a change can be stacked on it.
    pub fn pull_from(&self, start: &str, number: u32, script: &str) -> String {
        self.author(&format!(
            "git checkout -q -B pr{number} {start}\n{script}\nsave 'change {number}'
             git push -qf origin HEAD:refs/pull/{number}/head; git rev-parse HEAD"
        ))
    }

    /// Moves the remote's `main` by what `script` does, without the clone hearing of it.
    pub fn advance(&self, script: &str) -> String {
        self.author(&format!("git checkout -q main\n{script}\nsave advance; git push -q origin main; git rev-parse HEAD"))
    }

    /// Runs `script` in the contributor's clone, and gives its trimmed output.
    pub fn author(&self, script: &str) -> String {
        self.sh_in("author", script)
    }

    /// The same in the user's clone.
    pub fn sh(&self, script: &str) -> String {
        self.sh_in("clone", script)
    }

    pub fn sh_in(&self, folder: &str, script: &str) -> String {
        let mut command = self.command("bash", folder);
        // Set-up ignores the config that a test gives the user.
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").arg("-c").arg(format!("{PRELUDE}{script}"));
        for who in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{who}_NAME"), "Tester")
                .env(format!("GIT_{who}_EMAIL"), "tester@example.invalid");
            command.env(format!("GIT_{who}_DATE"), "2024-01-01T00:00:00Z");
        }
        command.env("ROOT", &self.root).stdout(Stdio::piped()).stderr(Stdio::piped());
        let output = finish(command.spawn().unwrap());
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Puts a script into `bin`.
    pub fn install(&self, name: &str, script: &str) {
        // Through a child: a file that we hold open for writing while another test forks cannot be run.
        fs::write(
            self.path("script.txt"),
            format!("#!/bin/bash\nROOT='{}'\n{script}\n", self.root.display()),
        )
        .unwrap();
        self.sh_in(".", &format!("cp script.txt bin/{name}; chmod +x bin/{name}"));
    }

    /// `landgate` in the user's clone. `arguments` are split as a shell would, and `$ROOT` is replaced.
    pub fn landgate(&self, arguments: &str) -> Invocation {
        self.binary(env!("CARGO_BIN_EXE_landgate"), arguments)
    }

    pub fn binary(&self, program: &str, arguments: &str) -> Invocation {
        let mut command = self.command(program, "clone");
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("LANDGATE_STATE_DIR", self.path("state"));
        command
            .args(shlex::split(&arguments.replace("$ROOT", self.root.to_str().unwrap())).unwrap());
        Invocation { command, root: self.root.clone(), input: None }
    }

    /// `landgate --json`, run to its end.
    pub fn json(&self, arguments: &str) -> Ran {
        self.landgate(&format!("--json {arguments}")).run()
    }

    /// The mode and a hash of everything under `folder`, `.git` included.
    pub fn fingerprint(&self, folder: &str) -> BTreeMap<PathBuf, String> {
        let describe = |path: &Path| {
            let metadata = path.symlink_metadata().unwrap();
            let content = match fs::read_link(path) {
                Ok(target) => target.into_os_string().into_encoded_bytes(),
                Err(_) if metadata.is_file() => fs::read(path).unwrap(),
                Err(_) => Vec::new(),
            };
            format!("{:o} {:x}", metadata.permissions().mode(), Sha256::digest(content))
        };
        self.everything_under(folder)
            .into_iter()
            .map(|path| (path.clone(), describe(&path)))
            .collect()
    }

    pub fn everything_under(&self, folder: &str) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut folders = vec![self.path(folder)];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                folders.extend(
                    entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| entry.path()),
                );
                found.push(entry.path());
            }
        }
        found
    }

    fn command(&self, program: &str, folder: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.path(folder)).stdin(Stdio::null());
        command
            .env("PATH", std::env::var("PATH").unwrap())
            .env("HOME", self.path("home"))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }
}
