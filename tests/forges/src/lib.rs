//! Forges for tests: loopback fakes of GitHub and GitLab, and a client for a real Gitea.
//!
//! [`TestForge`] sets the stage on any of the three. Whatever fails here panics.

#![expect(clippy::unwrap_used, reason = "only tests call this crate")]

mod fake;
mod gitea;

pub use fake::{Fake, Fault, Head, Remark, Request};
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
    pub base: &'a str,
    pub draft: bool,
}

impl Default for NewPull<'_> {
    fn default() -> Self {
        Self { title: "A change", base: "main", draft: false }
    }
}

#[derive(Clone, Debug)]
pub struct Pull {
    pub number: u64,
    pub head: String,
}
