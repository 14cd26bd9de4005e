//! A team on any of the three forges, whose pull requests have real branches.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Deref;

use landgate_test_forges::{
    Access, Account, Fake, Gitea, Head, NewPull, Page, Protection, TestForge,
};

use super::{Hosted, Invocation, OnGitea, World};

/// Makes one test for each forge from a function that takes a [`Site`].
macro_rules! on_every_forge {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::support::Site;

            #[test]
            fn github() {
                super::$name(Site::GitHub);
            }

            #[test]
            fn gitlab() {
                super::$name(Site::GitLab);
            }

            #[test]
            #[ignore = "needs Gitea: run cargo xtask gitea"]
            fn gitea() {
                super::$name(Site::Gitea);
            }
        }
    )*};
}
pub(crate) use on_every_forge;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    GitHub,
    GitLab,
    Gitea,
}

enum Stage {
    Fake(Hosted),
    Real(OnGitea),
}

pub struct Team {
    stage: Stage,
    /// It runs the queue, and is a writer and no more.
    pub bot: Account,
    pub reviewer: Account,
    opened: Cell<u64>,
    /// Maps a stranger's pull request to where its branch is pushed.
    forks: RefCell<HashMap<u64, String>>,
}

impl Deref for Team {
    type Target = World;

    fn deref(&self) -> &World {
        match &self.stage {
            Stage::Fake(hosted) => hosted,
            Stage::Real(site) => site,
        }
    }
}

impl Team {
    /// `script` writes the files of `main`.
    pub fn new(site: Site, script: &str) -> Self {
        let stage = match site {
            Site::GitHub => Stage::Fake(Hosted::new(Fake::github(), script)),
            Site::GitLab => Stage::Fake(Hosted::new(Fake::gitlab(), script)),
            Site::Gitea => Stage::Real(OnGitea::new(script)),
        };
        let [bot, reviewer] =
            ["queue", "reviewer"].map(|name| stage.forge().add_account(name, Access::Write));
        if let Stage::Real(site) = &stage {
            site.sh(&format!("git remote set-url origin {}", site.gitea.clone_url(&bot)));
        }
        Self { stage, bot, reviewer, opened: Cell::new(0), forks: RefCell::default() }
    }

    pub fn forge(&self) -> &dyn TestForge {
        self.stage.forge()
    }

    pub fn fake(&self) -> &Fake {
        let Stage::Fake(hosted) = &self.stage else { panic!("the forge is real") };
        &hosted.forge
    }

    pub fn gitea(&self) -> &Gitea {
        let Stage::Real(site) = &self.stage else { panic!("the forge is a fake") };
        &site.gitea
    }

    /// The account that opens every pull request.
    pub fn contributor(&self) -> &Account {
        match &self.stage {
            Stage::Fake(hosted) => &hosted.author,
            Stage::Real(site) => &site.author,
        }
    }

    pub fn protect(&self, protection: Protection) {
        // A fake has no git server, so a hook stands in for its refusal.
        if matches!(self.stage, Stage::Fake(_)) && !protection.allows_push {
            let hook =
                "#!/bin/sh\n! grep -q ' refs/heads/main$' || { echo protected branch; exit 1; }";
            let write = format!(
                "mkdir -p hooks; cat >hooks/pre-receive <<'END'\n{hook}\nEND\nchmod +x hooks/*"
            );
            self.sh_in("remote.git", &write);
        }
        self.forge().protect(protection);
    }

    /// Opens the next pull request, from the branch `topic-N`, with what `script` does on top of `start`.
    pub fn open_from(&self, start: &str, pull: NewPull<'_>, script: &str) -> u64 {
        let number = self.opened.replace(self.opened.get() + 1) + 1;
        self.author(&format!("git checkout -q -B topic-{number} {start}"));
        match &self.stage {
            Stage::Fake(hosted) => {
                hosted.forge.open_pull(&hosted.author, pull);
                hosted.forge.set_head(number, Head::Live(self.path("remote.git")));
                self.push(number, script);
            }
            Stage::Real(site) => {
                let head = self.push_branch(number, script);
                site.gitea.open_pull_from(&site.author, &format!("topic-{number}"), pull);
                site.await_ref(number, &head);
            }
        }
        number
    }

    pub fn open(&self, script: &str) -> u64 {
        self.open_from("main", NewPull::default(), script)
    }

    /// Opens one with the label `ready`, from the fork of somebody who cannot write.
    pub fn offer_as_stranger(&self, script: &str) -> u64 {
        let number = self.opened.replace(self.opened.get() + 1) + 1;
        let stranger = self.forge().add_account(&format!("stranger{number}"), Access::None);
        self.author(&format!("git checkout -q -B topic-{number} main"));
        match &self.stage {
            Stage::Fake(hosted) => {
                self.sh_in(".", "git init -q --bare fork.git");
                self.forks.borrow_mut().insert(number, "$ROOT/fork.git".into());
                hosted.forge.open_pull(&stranger, NewPull::default());
                hosted.forge.set_head(number, Head::Live(self.path("remote.git")));
                self.push(number, script);
            }
            Stage::Real(site) => {
                let repo = site.gitea.repo();
                let path = format!("repos/{repo}/forks?sudo={}", stranger.login);
                let fork = site.gitea.call("POST", &path, serde_json::json!({}));
                let url = site.gitea.clone_url(&stranger);
                let url = url.replace(&repo, fork["full_name"].as_str().unwrap());
                self.forks.borrow_mut().insert(number, url);
                let head = self.push_branch(number, script);
                let branch = format!("{}:topic-{number}", stranger.login);
                site.gitea.open_pull_from(&stranger, &branch, NewPull::default());
                site.await_ref(number, &head);
            }
        }
        self.forge().add_label(number, "ready");
        number
    }

    /// Opens one with the label `ready`.
    pub fn offer(&self, script: &str) -> u64 {
        let number = self.open(script);
        self.forge().add_label(number, "ready");
        number
    }

    /// Runs `script` on the pull request's branch, commits what it has left, and pushes.
    pub fn push(&self, number: u64, script: &str) {
        let head = self.push_branch(number, script);
        match &self.stage {
            Stage::Fake(hosted) => {
                _ = self.author(&format!("git push -qf origin HEAD:{}", hosted.pull_ref(number)))
            }
            Stage::Real(site) => site.await_ref(number, &head),
        }
    }

    pub fn approve(&self, number: u64) {
        self.forge().approve(number, &self.reviewer);
    }

    /// Sets the status `build` on the pull request's head.
    pub fn build(&self, number: u64, passes: bool) {
        let failure = if self.forge().kind() == "gitlab" { "failed" } else { "failure" };
        let head = self.author(&format!("git rev-parse topic-{number}"));
        self.forge().add_status(&head, "build", if passes { "success" } else { failure });
    }

    /// `landgate`, with the token of the queue's account.
    pub fn run(&self, arguments: &str) -> Invocation {
        self.run_as(&self.bot, arguments)
    }

    pub fn run_as(&self, account: &Account, arguments: &str) -> Invocation {
        match &self.stage {
            Stage::Fake(hosted) => hosted.by(account, arguments),
            Stage::Real(site) => site.by(account, arguments),
        }
    }

    /// `landgate` on a fake forge, with no token in its environment.
    pub fn run_without_token(&self, arguments: &str) -> Invocation {
        let Stage::Fake(hosted) = &self.stage else { panic!("the forge is real") };
        hosted.anonymous(arguments)
    }

    /// Runs a git command whose last argument is the remote's `main`.
    pub fn on_main(&self, git: &str) -> String {
        self.author(&format!("git fetch -q origin main; git {git} FETCH_HEAD"))
    }

    pub fn has_branch(&self, name: &str) -> bool {
        !self.author(&format!("git ls-remote origin refs/heads/{name}")).is_empty()
    }

    pub fn page(&self, number: u64) -> Page {
        self.forge().page(number)
    }

    fn push_branch(&self, number: u64, script: &str) -> String {
        let remote = self.forks.borrow().get(&number).cloned().unwrap_or("origin".into());
        self.author(&format!(
            "git checkout -q topic-{number}\n{script}\ngit add -A; git diff --quiet --cached || save 'change {number}'
             git push -qf {remote} HEAD; git rev-parse HEAD"
        ))
    }
}

impl Stage {
    fn forge(&self) -> &dyn TestForge {
        match self {
            Self::Fake(hosted) => &hosted.forge,
            Self::Real(site) => &site.gitea,
        }
    }
}
