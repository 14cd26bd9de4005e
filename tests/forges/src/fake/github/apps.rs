//! An app that is installed on the repository. The two requests follow "Generating an installation access
//! token for a GitHub App" in GitHub's documentation.

use serde_json::json;

use super::REPO;
use crate::fake::server::{Request, Response};
use crate::fake::state::State;
use crate::{Access, Account, Fake};

/// GraphQL's `viewer` gives this form too. See <https://github.com/fullsend-ai/fullsend/pull/1953>.
const LOGIN: &str = "lander[bot]";

pub fn is_app(login: &str) -> bool {
    login.ends_with("[bot]")
}

/// Answers the requests that an app makes with its JSON web token. A test checks the signature.
pub fn answer(state: &mut State, request: &Request) -> Option<Response> {
    let path = request.url.path().strip_prefix("/api/v3/")?;
    let mints = request.method == "POST" && path == "app/installations/7/access_tokens";
    if !mints && path != format!("repos/{REPO}/installation") {
        return None;
    }
    if request.token().is_none_or(|token| token.split('.').count() != 3) {
        return Some(Response::error(401, "A JSON web token could not be decoded"));
    }
    if !mints {
        return Some(Response::json(200, json!({ "id": 7 })));
    }
    Some(Response::json(201, json!({ "token": mint(state).token })))
}

fn mint(state: &mut State) -> Account {
    let token = format!("secret-of-the-app-{}", state.next_id());
    let account = Account { login: LOGIN.into(), token };
    state.accounts.push((account.clone(), Access::Write));
    account
}

impl Fake {
    /// Returns the app's account, with a new token.
    pub fn app(&self) -> Account {
        mint(&mut self.lock().state)
    }

    /// An hour passes, after which GitHub answers 401 to each of the app's tokens.
    pub fn end_app_tokens(&self) {
        self.lock().state.accounts.retain(|(account, _)| !is_app(&account.login));
    }
}
