//! Where a repository is hosted, and the token for that host.

use url::Url;

use super::token::Token;
use crate::model::ForgeKind::{self, GitHub, GitLab, Gitea};

/// A repository on a forge, with the token that may be sent there.
#[derive(Clone, Debug)]
pub struct Location {
    pub kind: ForgeKind,
    /// The name has the form `owner/name`, with any GitLab subgroups between the two.
    pub repo: String,
    /// The forge's front page. Its path ends in a slash.
    pub(super) site: Url,
    /// The user, and not a repository's files, chose this host for this kind of token.
    pub(super) is_trusted: bool,
    pub(super) token: Option<Token>,
}

impl Location {
    /// Returns the forge's address, without a slash at the end.
    pub fn site(&self) -> &str {
        self.site.as_str().trim_end_matches('/')
    }

    /// Returns the address of the repository's front page.
    pub fn web_url(&self) -> String {
        format!("{}{}", self.site, self.repo)
    }

    /// Names the environment variable or command that supplied the token.
    pub fn token_source(&self) -> Option<&'static str> {
        self.token.as_ref().map(|token| token.source)
    }

    pub fn token(&self) -> Option<String> {
        self.token.as_ref().map(Token::secret)
    }

    pub fn api_root(&self) -> Url {
        let mut root = self.site.clone();
        match self.api_host() {
            Some(host) if root.set_host(Some(&host)).is_ok() => {}
            _ => root.set_path(&format!("{}{}", self.site.path(), api_path(self.kind))),
        }
        root
    }

    /// Returns the GraphQL endpoint, relative to `api_root`.
    pub(super) fn graphql_path(&self) -> &'static str {
        if self.api_host().is_some() { "graphql" } else { "../graphql" }
    }

    /// GitHub's cloud serves its API from a host of its own.
    fn api_host(&self) -> Option<String> {
        if self.kind != GitHub {
            return None;
        }
        let host = self.site.host_str()?;
        is_github_cloud(host).then(|| format!("api.{host}"))
    }
}

pub fn api_path(kind: ForgeKind) -> &'static str {
    match kind {
        GitHub => "api/v3/",
        GitLab => "api/v4/",
        Gitea => "api/v1/",
    }
}

pub fn is_github_cloud(host: &str) -> bool {
    host == "github.com" || host.ends_with(".ghe.com")
}
