//! Forges for tests: loopback fakes of GitHub, GitLab and Forgejo, and a client for a real Gitea.
//!
//! [`TestForge`] sets the stage on GitHub, GitLab or Gitea. Whatever fails here panics.

#![expect(clippy::unwrap_used, reason = "only tests call this crate")]

mod fake;
mod gitea;

pub use fake::{Fake, Fault, Forgejo, GitHubRules, Head, Remark, Request};
pub use gitea::Gitea;

/// Where every status leads.
pub const STATUS_URL: &str = "https://ci.example/1";

/// One repository, whose default branch is `main`.
pub trait TestForge {
    /// As in `[forge] kind`.
    fn kind(&self) -> &'static str;

    /// For `--forge-url`.
    fn url(&self) -> String;

    /// For `--repo`.
    fn repo(&self) -> String;

    /// `name` is made unique where tests share a server, so use the login that comes back.
    fn add_account(&self, name: &str, access: Access) -> Account;

    /// Opens a pull request with a head of its own.
    fn open_pull(&self, author: &Account, pull: NewPull<'_>) -> Pull;

    fn add_label(&self, number: u64, label: &str);

    fn remove_label(&self, number: u64, label: &str);

    /// Protects `main`.
    fn protect(&self, protection: Protection);

    /// Presses the forge's Approve button on the present head.
    fn approve(&self, number: u64, account: &Account);

    /// Presses the merge button with the method `merge`, as somebody who may bypass the rules.
    fn merge_by_hand(&self, number: u64);

    fn add_comment(&self, number: u64, account: &Account, body: &str);

    /// What a visitor sees of a pull request.
    fn page(&self, number: u64) -> Page;

    /// Presses the forge's own button, as a person would.
    fn request_changes(&self, number: u64, account: &Account);

    /// Withdraws the account's latest approval or request for changes.
    fn dismiss_review(&self, number: u64, account: &Account);

    /// `state` is in the forge's own words.
    fn add_status(&self, commit: &str, name: &str, state: &str);

    fn token_variable(&self) -> String {
        format!("{}_TOKEN", self.kind().to_uppercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// A stranger to a public repository.
    None,
    Read,
    Write,
    Admin,
}

#[derive(Clone, Debug)]
pub struct Account {
    pub login: String,
    pub token: String,
}

#[derive(Clone, Copy)]
pub struct NewPull<'a> {
    pub title: &'a str,
    pub description: &'a str,
    pub base: &'a str,
    pub draft: bool,
}

impl Default for NewPull<'_> {
    fn default() -> Self {
        Self { title: "A change", description: "", base: "main", draft: false }
    }
}

#[derive(Clone, Debug)]
pub struct Pull {
    pub number: u64,
    pub head: String,
}

/// The rules for `main`. The default asks for nothing, and lets nobody push.
#[derive(Clone, Debug, Default)]
pub struct Protection {
    pub approvals: usize,
    /// GitLab names none: there, any entry means that the pipeline must succeed.
    pub statuses: Vec<&'static str>,
    pub dismisses_stale_approvals: bool,
    pub needs_up_to_date: bool,
    pub needs_signed_commits: bool,
    /// Writers may push, and so bypass the other rules.
    pub allows_push: bool,
    /// Among `merge`, `squash` and `rebase`.
    pub forbidden_methods: Vec<&'static str>,
}

/// What the forge shows of a pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// `open`, `closed` or `merged`.
    pub state: &'static str,
    pub base: String,
    pub comments: Vec<String>,
    /// Each `landgate` status that its head has had, oldest first, as `state: description`.
    pub statuses: Vec<String>,
}
