//! A GitHub Enterprise or a GitLab on loopback, whose replies follow the published APIs.

mod exchanges;
mod forgejo;
mod github;
mod gitlab;
mod repository;
mod server;
mod state;

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::json;

pub use self::forgejo::Forgejo;
pub use self::github::GitHubRules;
pub use self::server::Request;
use self::server::{Response, Server};
pub use self::state::Head;
use self::state::{PostKind, PullState, State};
use crate::{Access, Account, NewPull, Page, Protection, Pull, TestForge};

#[derive(Clone, Debug)]
pub enum Fault {
    /// Asks the client to come back after so many seconds.
    RateLimit(u64),
    /// This status, and the request is not carried out.
    Status(u16),
    /// The request is carried out, and the connection closed without an answer.
    LostAnswer,
    /// The connection is closed, and the request is not carried out.
    LostRequest,
    /// The connection stays open, and nothing is sent.
    Silence,
    /// A 307 to the same path at this origin.
    Redirect(String),
    /// A 301 to the same path at this origin, as Gitea 1.25 answers any request for a renamed repository.
    Moved(String),
    /// The true reply, but its link to the next page leads to this origin.
    NextPageAt(String),
    /// This body, with status 200.
    Garbage(String),
}

#[derive(Clone, Copy)]
pub enum Remark {
    Approval,
    Comment,
}

#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    GitHub,
    GitLab,
}

impl Flavour {
    fn name(self) -> &'static str {
        if self == Self::GitHub { "github" } else { "gitlab" }
    }
}

#[derive(Default)]
struct Shared {
    state: State,
    faults: Vec<(String, String, Fault)>,
    spoiler: Option<Box<Spoiler>>,
    log: Vec<Request>,
}

type Spoiler = dyn FnMut(&Request) -> Option<Fault> + Send;

/// Stops when dropped.
pub struct Fake {
    flavour: Flavour,
    shared: Arc<Mutex<Shared>>,
    server: Server,
}

impl Fake {
    pub fn github() -> Self {
        Self::start(Flavour::GitHub)
    }

    pub fn gitlab() -> Self {
        Self::start(Flavour::GitLab)
    }

    fn start(flavour: Flavour) -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let served = Arc::clone(&shared);
        let server = Server::start(move |request| served.lock().unwrap().answer(flavour, &request));
        Self { flavour, shared, server }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    /// Spoils the next `method` request whose path and query hold `part`. Faults queue up.
    pub fn fail_next(&self, method: &str, part: &str, fault: Fault) {
        self.lock().faults.push((method.into(), part.into(), fault));
    }

    /// Has `choose` say of every further request how it is spoilt, if at all.
    pub fn spoil(&self, choose: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.lock().spoiler = Some(Box::new(choose));
    }

    pub fn edit_pull(&self, number: u64, title: &str, description: &str) {
        let mut shared = self.lock();
        let pull = shared.state.pull(number);
        pull.title = title.into();
        pull.description = description.into();
    }

    /// How many faults no request has met yet.
    pub fn faults_left(&self) -> usize {
        self.lock().faults.len()
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        self.lock().log.clone()
    }

    pub fn set_head(&self, number: u64, head: Head) {
        self.lock().state.pull(number).head = head;
    }

    /// Names the branch that a pull request is from, in place of `topic-N`.
    pub fn set_branch(&self, number: u64, branch: &str) {
        self.lock().state.pull(number).branch = branch.into();
    }

    /// As the forge does when it finds the head in the base.
    pub fn mark_merged(&self, number: u64) {
        let mut shared = self.lock();
        let pull = shared.state.pull(number);
        (pull.is_closed, pull.is_merged) = (true, true);
    }

    pub fn is_open(&self, number: u64) -> bool {
        !self.lock().state.pull(number).is_closed
    }

    /// The bodies of a pull request's comments.
    pub fn comments(&self, number: u64) -> Vec<String> {
        let mut shared = self.lock();
        let posts = shared.state.pull(number).posts.iter();
        posts.filter(|post| post.kind == PostKind::Comment).map(|post| post.body.clone()).collect()
    }

    pub fn make_private(&self) {
        self.lock().state.is_private = true;
    }

    /// Takes the scope for writing from the account's token.
    pub fn make_read_only(&self, account: &Account) {
        self.lock().state.read_only_tokens.push(account.token.clone());
    }

    /// A review with this very body, as landgate would read it back.
    pub fn add_review(&self, number: u64, account: &Account, remark: Remark, body: &str) {
        let (kind, mark) = match (self.flavour, remark) {
            (Flavour::GitHub, Remark::Approval) => (PostKind::Review("APPROVED"), ""),
            (Flavour::GitHub, Remark::Comment) => (PostKind::Review("COMMENTED"), ""),
            (Flavour::GitLab, Remark::Approval) => {
                (PostKind::Comment, "<!-- landgate-review 1 approval 0 -->\n")
            }
            (Flavour::GitLab, Remark::Comment) => (PostKind::Comment, ""),
        };
        self.lock().state.post(number, &account.login, kind, &format!("{mark}{body}"));
    }

    /// Comments without dating the pull request anew. GitLab does so within a minute of the last update, by
    /// `ThrottledTouch` in its source.
    pub fn add_undated_comment(&self, number: u64, account: &Account, body: &str) {
        let state = &mut self.lock().state;
        let updated = state.pull(number).updated;
        state.post(number, &account.login, PostKind::Comment, body);
        state.pull(number).updated = updated;
    }

    /// The next merge of this pull request is refused with these words.
    pub fn refuse_merge(&self, number: u64, words: &str) {
        self.lock().state.merge_refusals.push((number, words.into()));
    }

    /// Replaces `from` with `to` in every review and comment that holds it.
    pub fn edit_posts(&self, number: u64, editor: &Account, from: &str, to: &str) {
        let mut shared = self.lock();
        let posts = shared.state.pull(number).posts.iter_mut();
        for post in posts.filter(|post| post.body.contains(from)) {
            (post.body, post.editor) = (post.body.replace(from, to), Some(editor.login.clone()));
        }
    }

    /// GitHub's other kind of check. Without a conclusion it is in progress.
    pub fn add_check_run(&self, commit: &str, name: &str, conclusion: Option<&str>) {
        self.add_check_run_in(1, commit, name, conclusion);
    }

    /// Each run of a workflow has a suite of its own.
    pub fn add_check_run_in(&self, suite: u64, commit: &str, name: &str, conclusion: Option<&str>) {
        let state = &mut self.lock().state;
        let id = state.next_id();
        let run = json!({
            "id": id, "name": name, "conclusion": conclusion, "started_at": state::time(id),
            "status": if conclusion.is_some() { "completed" } else { "in_progress" },
            "html_url": format!("{}/runs/{id}", self.url()), "check_suite": { "id": suite },
            "app": { "id": 15368 },
        });
        state.check_runs.push((commit.into(), run));
    }
}

impl TestForge for Fake {
    fn kind(&self) -> &'static str {
        self.flavour.name()
    }

    fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    fn repo(&self) -> String {
        if self.flavour == Flavour::GitHub { github::REPO } else { gitlab::PROJECT }.into()
    }

    fn add_account(&self, name: &str, access: Access) -> Account {
        let account = Account { login: name.into(), token: format!("secret-of-{name}") };
        self.lock().state.accounts.push((account.clone(), access));
        account
    }

    fn open_pull(&self, author: &Account, pull: NewPull<'_>) -> Pull {
        let pulls = &mut self.lock().state.pulls;
        let number = pulls.len() as u64 + 1;
        let head = format!("{number:040x}");
        pulls.push(PullState {
            title: pull.title.into(),
            description: pull.description.into(),
            author: author.login.clone(),
            head: Head::Fixed(head.clone()),
            branch: format!("topic-{number}"),
            base: pull.base.into(),
            draft: pull.draft,
            labels: Vec::new(),
            is_closed: false,
            is_merged: false,
            updated: 0,
            posts: Vec::new(),
            approvers: Vec::new(),
            objectors: Vec::new(),
        });
        Pull { number, head }
    }

    fn add_label(&self, number: u64, label: &str) {
        self.lock().state.touch(number).labels.push(label.into());
    }

    fn remove_label(&self, number: u64, label: &str) {
        self.lock().state.touch(number).labels.retain(|it| it != label);
    }

    fn protect(&self, protection: Protection) {
        self.lock().state.protection = Some(protection);
    }

    fn approve(&self, number: u64, account: &Account) {
        let (state, login) = (&mut self.lock().state, &account.login);
        match self.flavour {
            Flavour::GitHub => _ = state.post(number, login, PostKind::Review("APPROVED"), ""),
            Flavour::GitLab => gitlab::approve(state, number, login),
        }
    }

    fn merge_by_hand(&self, number: u64) {
        let state = &mut self.lock().state;
        state.merge(number, "merge", "Merge by hand", "maintainer").unwrap();
    }

    /// On GitLab, landgate's reviews are comments too.
    fn add_comment(&self, number: u64, account: &Account, body: &str) {
        self.lock().state.post(number, &account.login, PostKind::Comment, body);
    }

    fn page(&self, number: u64) -> Page {
        let comments = self.comments(number);
        let state = &mut self.lock().state;
        let statuses = state::on_commit(&state.statuses, &state.head(number).unwrap_or_default());
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let ours = statuses.iter().rev().filter(|it| it["context"] == "landgate");
        let statuses =
            ours.map(|it| format!("{}: {}", text(&it["state"]), text(&it["description"])));
        let pull = state.pull(number);
        let state = if pull.is_merged {
            "merged"
        } else if pull.is_closed {
            "closed"
        } else {
            "open"
        };
        Page { state, base: pull.base.clone(), comments, statuses: statuses.collect() }
    }

    fn request_changes(&self, number: u64, account: &Account) {
        let (state, login) = (&mut self.lock().state, &account.login);
        if self.flavour == Flavour::GitHub {
            state.post(number, login, PostKind::Review("CHANGES_REQUESTED"), "Not yet.");
        } else {
            state.post(number, login, PostKind::System, "requested changes");
            state.pull(number).objectors.push(login.clone());
            state.pull(number).approvers.retain(|approver| approver != login);
        }
    }

    fn dismiss_review(&self, number: u64, account: &Account) {
        let state = &mut self.lock().state;
        if self.flavour == Flavour::GitLab {
            let undo = [gitlab::unapprove, gitlab::withdraw_request];
            return assert!(undo.iter().any(|undo| undo(state, number, &account.login)));
        }
        let review = state.pull(number).posts.iter_mut().rfind(|post| {
            post.author == account.login
                && matches!(post.kind, PostKind::Review("APPROVED" | "CHANGES_REQUESTED"))
        });
        review.unwrap().kind = PostKind::Review("DISMISSED");
    }

    fn add_status(&self, commit: &str, name: &str, state: &str) {
        self.lock().state.add_status(commit, name, state);
    }
}

impl Shared {
    fn answer(&mut self, flavour: Flavour, request: &Request) -> Option<Response> {
        self.log.push(request.clone());
        let target = &request.url[url::Position::BeforePath..];
        let due = (self.faults.iter())
            .position(|(method, part, _)| *method == request.method && target.contains(part));
        let fault = due.map(|index| self.faults.remove(index).2);
        let fault = fault.or_else(|| self.spoiler.as_mut()?(request));
        let mut carry_out = || match flavour {
            Flavour::GitHub => github::answer(&mut self.state, request),
            Flavour::GitLab => gitlab::answer(&mut self.state, request),
        };
        let Some(fault) = fault else {
            let response = carry_out();
            exchanges::log(flavour.name(), request, &response);
            return Some(response);
        };
        Some(match fault {
            Fault::RateLimit(seconds) if flavour == Flavour::GitHub => {
                github::rate_limit(request, seconds)
            }
            Fault::RateLimit(seconds) => {
                Response::error(429, "Retry later").with("retry-after", seconds)
            }
            Fault::Status(status) => Response::error(status, "Something went wrong"),
            Fault::LostAnswer => {
                carry_out();
                return None;
            }
            Fault::LostRequest => return None,
            Fault::Silence => Response::error(server::SILENCE, ""),
            Fault::Redirect(origin) => {
                Response::error(307, "Moved").with("location", origin + target)
            }
            Fault::Moved(origin) => Response::error(301, "Moved").with("location", origin + target),
            Fault::NextPageAt(origin) => Response { headers: Vec::new(), ..carry_out() }
                .with("link", format!("<{origin}{target}&page=2>; rel=\"next\"")),
            Fault::Garbage(body) => Response { status: 200, headers: Vec::new(), body },
        })
    }
}
