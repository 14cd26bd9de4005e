//! The forge adapter, over real HTTP: against the fakes, and against a real Gitea.

#![expect(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod behaviour;
mod faults;
mod forgejo;
mod github_checks;
mod github_merges;
mod github_rules;
mod gitlab_requests;
mod gitlab_rules;
mod locating;
mod quirks;

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use landgate_common::Observer;
use landgate_common::events::{Event, Note};
use landgate_common::forge::{EnvVars, Forge, Hints, locate};
use landgate_common::model::{CheckState, CommitId, ReviewKind};
use landgate_common::process::capture;
use landgate_test_forges::{Access, Account, NewPull, TestForge};

#[derive(Default)]
struct Listener {
    notes: Mutex<Vec<String>>,
    events: Mutex<String>,
}

impl Observer for Listener {
    fn on(&self, event: Event<'_>) {
        assert!(!format!("{event:?}").contains("secret-of"), "{event:?}");
        self.events.lock().unwrap().push_str(&format!("{event:?}\n"));
        let note = match event {
            Event::Note(Note::RateLimited(_, wait)) => format!("waiting {wait:?}"),
            Event::Note(note) => format!("{note:?}"),
            _ => return,
        };
        self.notes.lock().unwrap().push(note);
    }
}

/// A forge with one pull request, and a bot that can write.
struct Scene<'a> {
    server: &'a dyn TestForge,
    listener: Listener,
    author: Account,
    bot: Account,
    number: u64,
    head: CommitId,
}

impl<'a> Scene<'a> {
    fn on(server: &'a dyn TestForge) -> Self {
        let author = server.add_account("author", Access::Write);
        let bot = server.add_account("bot", Access::Write);
        let pull = server.open_pull(&author, NewPull::default());
        let (number, head) = (pull.number, pull.head.parse().unwrap());
        Self { server, listener: Listener::default(), author, bot, number, head }
    }

    fn forge(&self) -> Box<dyn Forge + '_> {
        self.forge_with(&self.bot.token)
    }

    /// No kind is given, so each test also shows that the server's is worked out.
    fn forge_with(&self, token: &str) -> Box<dyn Forge + '_> {
        let (url, repo) = (self.server.url(), self.server.repo());
        let hints = Hints { forge_url: Some(&url), repo: Some(&repo), ..Hints::default() };
        let env = EnvVars::from([(self.server.token_variable(), token.to_owned())]);
        locate(hints, &env, &self.listener).unwrap().unwrap().connect(&self.listener)
    }

    fn review(&self, kind: ReviewKind, body: &str) {
        self.forge().post_review(self.number, self.head, kind, body).unwrap();
    }

    /// Each review's kind, and whether it is dismissed.
    fn verdicts(&self) -> Vec<(ReviewKind, bool)> {
        let reviews = self.forge().reviews(self.number).unwrap();
        reviews.iter().map(|review| (review.kind, review.dismissed)).collect()
    }

    fn check_states(&self) -> Vec<CheckState> {
        self.forge().checks(self.head).unwrap().iter().map(|run| run.state).collect()
    }

    fn notes(&self) -> String {
        self.listener.notes.lock().unwrap().join("\n")
    }
}

/// Runs git in `folder`, with `args` split at spaces, and returns what it printed.
fn git_in(folder: &Path, args: &str) -> String {
    let mut git = Command::new("git");
    git.current_dir(folder).args(["-c", "user.name=a", "-c", "user.email=a@example.com"]);
    let output = capture(git.args(args.split(' ')), Vec::new()).unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Makes a repository in which `main` has moved on since `refs/{head}` left it.
fn fall_behind(bare: &Path, head: &str) {
    let git = |args: &str| git_in(bare, args);
    git("init --bare");
    let tree = git("mktree");
    let root = git(&format!("commit-tree -m root {tree}"));
    for name in ["heads/main", head] {
        let commit = git(&format!("commit-tree -m {name} -p {root} {tree}"));
        git(&format!("update-ref refs/{name} {commit}"));
    }
}
