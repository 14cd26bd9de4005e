//! Watching and disturbing what passes between landgate and a remote.

use std::path::PathBuf;

use super::World;

impl World {
    /// Runs `script` in place of each `git SUBCOMMAND` of landgate's. In it, `git` is the real one.
    pub fn intercept(&self, subcommand: &str, script: &str) {
        self.install(
            "git",
            &format!("PATH=${{PATH#*:}}\n[ \"$1\" = {subcommand} ] || exec git \"$@\"\n{script}"),
        );
    }

    /// The refs in the scratch repository, and any half-written ones.
    pub fn scratch_refs(&self) -> Vec<PathBuf> {
        let is_ref = |path: &PathBuf| {
            let name = path.to_str().unwrap();
            path.is_file()
                && (name.contains("scratch.git/refs/") || name.ends_with("scratch.git/packed-refs"))
        };
        self.everything_under("state").into_iter().filter(is_ref).collect()
    }
}
