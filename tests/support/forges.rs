//! A world whose remote is on a fake forge.

use std::ops::Deref;

use landgate_test_forges::{Access, Account, Fake, Head, NewPull, TestForge};

use super::World;
use super::run::Invocation;

pub struct Hosted {
    world: World,
    pub forge: Fake,
    /// Opens every pull request, and can write.
    pub author: Account,
}

impl Deref for Hosted {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Hosted {
    /// `script` is as for `World::new`.
    pub fn new(forge: Fake, script: &str) -> Self {
        let author = forge.add_account("author", Access::Write);
        Self { world: World::new(script), forge, author }
    }

    /// One on GitHub, and then one on GitLab.
    pub fn on_each(script: &str) -> impl Iterator<Item = Self> {
        [Fake::github, Fake::gitlab].into_iter().map(move |start| Self::new(start(), script))
    }

    /// Opens the next pull request, with what `script` does on top of `main`. Gives its head.
    pub fn open(&self, pull: NewPull<'_>, script: &str) -> String {
        let number = self.forge.open_pull(&self.author, pull).number;
        self.forge.set_head(number, Head::Live(self.path("remote.git")));
        self.push(number, script)
    }

    /// Replaces a pull request's head with what `script` does on top of `main`.
    pub fn push(&self, number: u64, script: &str) -> String {
        self.author(&format!(
            "git checkout -q -B pr{number} main\n{script}\nsave 'change {number}'
             git push -qf origin HEAD:{}; git rev-parse HEAD",
            self.pull_ref(number)
        ))
    }

    pub fn pull_ref(&self, number: u64) -> String {
        let family = if self.forge.kind() == "gitlab" { "merge-requests" } else { "pull" };
        format!("refs/{family}/{number}/head")
    }

    /// `landgate`, told where the forge is, with no token.
    pub fn anonymous(&self, arguments: &str) -> Invocation {
        let (command, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
        let api = if self.forge.kind() == "gitlab" { "api/v4" } else { "api/v3" };
        let (url, repo) = (self.forge.url(), self.forge.repo());
        self.landgate(&format!("{command} --forge-url {url}/{api} --repo {repo} {rest}"))
    }

    /// The same with the token of `account`.
    pub fn by(&self, account: &Account, arguments: &str) -> Invocation {
        self.anonymous(arguments).env(&self.forge.token_variable(), &account.token)
    }
}
