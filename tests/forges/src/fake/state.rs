//! What a fake forge remembers.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::repository;
use super::server::Request;
use crate::{Access, Account, Protection};

#[derive(Clone, Debug)]
pub enum Head {
    Fixed(String),
    /// Read at each request from the pull request's ref in this bare repository.
    Live(PathBuf),
}

#[derive(Default)]
pub struct State {
    pub accounts: Vec<(Account, Access)>,
    pub read_only_tokens: Vec<String>,
    pub is_private: bool,
    pub protection: Option<Protection>,
    /// On GitHub, these branches have the protection of `main` too.
    pub also_protected: Vec<String>,
    /// The settings and records that only one forge has.
    pub github: super::github::Settings,
    pub gitlab: super::gitlab::Settings,
    /// The next merge of this pull request is refused, in these words.
    pub merge_refusals: Vec<(u64, String)>,
    /// Number `n` is at `n - 1`.
    pub pulls: Vec<PullState>,
    /// Each with its commit, in GitHub's shape; GitLab's is made from that.
    pub statuses: Vec<(String, Value)>,
    pub check_runs: Vec<(String, Value)>,
    last_id: u64,
}

pub struct PullState {
    pub title: String,
    pub description: String,
    pub author: String,
    pub head: Head,
    pub branch: String,
    pub base: String,
    pub draft: bool,
    pub labels: Vec<String>,
    pub is_closed: bool,
    pub is_merged: bool,
    /// The time of its last update, for [`time`].
    pub updated: u64,
    pub posts: Vec<Post>,
    /// GitLab's approvals, and its reviewers who ask for changes.
    pub approvers: Vec<String>,
    pub objectors: Vec<String>,
}

pub struct Post {
    pub id: u64,
    pub author: String,
    pub editor: Option<String>,
    pub body: String,
    pub kind: PostKind,
    /// The pull request's head when this was posted.
    pub head: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PostKind {
    Comment,
    /// GitHub's, with its state.
    Review(&'static str),
    /// GitLab's record of an event.
    System,
}

/// Who sent a request.
pub struct Caller {
    pub login: String,
    pub access: Access,
    pub is_read_only: bool,
}

pub struct BadToken;

impl State {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn caller(&self, request: &Request) -> Result<Option<Caller>, BadToken> {
        let Some(token) = request.token() else { return Ok(None) };
        let (account, access) =
            self.accounts.iter().find(|(it, _)| it.token == token).ok_or(BadToken)?;
        let is_read_only = self.read_only_tokens.contains(&account.token);
        Ok(Some(Caller { login: account.login.clone(), access: *access, is_read_only }))
    }

    pub fn is_hidden_from(&self, caller: Option<&Caller>) -> bool {
        self.is_private && caller.is_none_or(|caller| caller.access == Access::None)
    }

    pub fn pull(&mut self, number: u64) -> &mut PullState {
        &mut self.pulls[number as usize - 1]
    }

    /// The number in a request's path, if there is such a pull request.
    pub fn number(&self, text: &str) -> Option<u64> {
        text.parse().ok().filter(|number| (1..=self.pulls.len() as u64).contains(number))
    }

    /// The pull requests that pass a list's filters, newest first unless `ascending`.
    pub fn listed(&self, open_only: bool, base: Option<String>, ascending: bool) -> Vec<u64> {
        let mut numbers: Vec<u64> = (1..)
            .zip(&self.pulls)
            .filter(|(_, pull)| !(open_only && pull.is_closed))
            .filter(|(_, pull)| base.as_ref().is_none_or(|base| *base == pull.base))
            .map(|(number, _)| number)
            .collect();
        if !ascending {
            numbers.reverse();
        }
        numbers
    }

    /// `None` while the ref is missing.
    pub fn head(&self, number: u64) -> Option<String> {
        match &self.pulls[number as usize - 1].head {
            Head::Fixed(id) => Some(id.clone()),
            Head::Live(repository) => repository::head(repository, number),
        }
    }

    /// Whoever cannot write has nowhere but a fork to push to.
    pub fn is_by_stranger(&self, number: u64) -> bool {
        let author = &self.pulls[number as usize - 1].author;
        self.accounts.iter().any(|(it, access)| it.login == *author && *access < Access::Write)
    }

    /// Whether the base has commits that the head lacks.
    pub fn is_behind(&self, number: u64) -> bool {
        let PullState { head: Head::Live(path), base, .. } = &self.pulls[number as usize - 1]
        else {
            return false;
        };
        !repository::contains(path, &self.head(number).unwrap(), base)
    }

    /// Merges by `method` on real git, whatever the rules say. It returns the base's new tip, or `None`
    /// for a conflict. `login` is the committer.
    pub fn merge(
        &mut self,
        number: u64,
        method: &str,
        message: &str,
        login: &str,
    ) -> Option<String> {
        let head = self.head(number)?;
        let pull = self.pull(number);
        let tip = match &pull.head {
            Head::Live(path) => repository::merge(path, &pull.base, &head, method, message, login)?,
            Head::Fixed(_) => head,
        };
        (pull.is_closed, pull.is_merged) = (true, true);
        self.touch(number);
        Some(tip)
    }

    /// Returns a pull request, and dates it anew.
    pub fn touch(&mut self, number: u64) -> &mut PullState {
        self.pull(number).updated = self.next_id();
        self.pull(number)
    }

    pub fn post(&mut self, number: u64, author: &str, kind: PostKind, body: &str) -> &Post {
        let (id, author, body) = (self.next_id(), author.into(), body.trim_end().into());
        let head = self.head(number);
        self.touch(number).posts.push_mut(Post { id, author, editor: None, body, kind, head })
    }

    /// `None` unless the comment exists, and is the caller's or they maintain the repository.
    pub fn edit_comment(&mut self, id: &str, caller: &Caller, body: &str) -> Option<&Post> {
        let mut posts = self.pulls.iter_mut().flat_map(|pull| &mut pull.posts);
        let post = posts.find(|it| it.id.to_string() == id && it.kind == PostKind::Comment)?;
        (post.author == caller.login || caller.access == Access::Admin).then(|| {
            (post.body, post.editor) = (body.into(), Some(caller.login.clone()));
            &*post
        })
    }

    pub fn add_status(&mut self, commit: &str, name: &str, state: &str) -> &mut Value {
        let id = self.next_id();
        let status = json!({
            "id": id, "context": name, "state": state, "target_url": crate::STATUS_URL,
            "created_at": time(id),
        });
        &mut self.statuses.push_mut((commit.into(), status)).1
    }
}

/// Of `items`, those on `commit`, newest first.
pub fn on_commit(items: &[(String, Value)], commit: &str) -> Vec<Value> {
    items.iter().rev().filter(|(on, _)| on == commit).map(|(_, item)| item.clone()).collect()
}

/// The fakes' clock ticks once for each id.
pub fn time(id: u64) -> String {
    format!("2026-01-01T{:02}:{:02}:{:02}Z", id / 3600, id / 60 % 60, id % 60)
}
