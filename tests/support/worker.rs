//! Plays a team's CI: it watches the remote's candidate branches, and builds each once.

use std::thread;
use std::time::Duration;

use super::{Invocation, Ran, World};

/// A commit that the CI found on a branch.
#[derive(Clone, Debug)]
pub struct Build {
    pub commit: String,
    pub files: Vec<String>,
    /// Of the commits that it has over `main`.
    pub messages: String,
}

impl Build {
    pub fn has(&self, file: &str) -> bool {
        self.files.iter().any(|name| name == file)
    }
}

impl World {
    /// Each one's commit and full name.
    pub fn candidate_branches(&self) -> Vec<(String, String)> {
        let listed = self.author("git ls-remote origin 'refs/heads/landgate-ci/*'");
        let pairs = listed.lines().filter_map(|line| line.split_once('\t'));
        pairs.map(|(commit, name)| (commit.into(), name.into())).collect()
    }

    /// Runs landgate beside a CI, which hands each new commit to `report`. No branch may be left.
    pub fn with_ci(
        &self,
        landgate: Invocation,
        mut report: impl FnMut(&Build),
    ) -> (Ran, Vec<Build>) {
        let mut builds: Vec<Build> = Vec::new();
        let ran = thread::scope(|scope| {
            let running = scope.spawn(|| landgate.run());
            while !running.is_finished() {
                for (commit, name) in self.candidate_branches() {
                    if builds.iter().all(|build| build.commit != commit)
                        && let Some(build) = self.fetch_build(commit, &name)
                    {
                        report(&build);
                        builds.push(build);
                    }
                }
                thread::sleep(Duration::from_millis(30));
            }
            running.join().unwrap()
        });
        assert_eq!(self.candidate_branches(), [], "{}", ran.stderr);
        (ran, builds)
    }

    /// `None` if the branch is gone already.
    fn fetch_build(&self, commit: String, name: &str) -> Option<Build> {
        let fetch = format!("git fetch -q --refmap= origin {name} || exit 0");
        let files = self.author(&format!("{fetch}; git ls-tree -r --name-only {commit}"));
        (!files.is_empty()).then(|| Build {
            files: files.lines().map(str::to_owned).collect(),
            messages: self.author(&format!("git log --format=%B main..{commit}")),
            commit,
        })
    }
}
