//! Which forge a repository is on, and which token may go there.

mod probe;
mod remote;
mod sites;
mod token;

use std::collections::HashMap;

use url::Url;

use self::remote::Remote;
use self::sites::Site;
use self::token::Token;
use crate::model::pull::ForgeKind;
use crate::{Error, ErrorKind, Observer, Result};

/// The caller's environment variables.
pub type Environment = HashMap<String, String>;

/// Not `Debug`, since a remote's URL can hold a password.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    pub remote_url: Option<&'a str>,
    /// `--repo`
    pub repo: Option<&'a str>,
    /// `--forge-url`
    pub forge_url: Option<&'a str>,
    /// The policy's `[forge] kind`.
    pub kind: Option<ForgeKind>,
}

#[derive(Clone, Debug)]
pub struct Location {
    pub kind: ForgeKind,
    /// `owner/name`, with any sub-groups between the two.
    pub repo: String,
    /// The forge's front page. Its path ends in a slash.
    pub(super) site: Url,
    /// Whether the caller, and not a repository, chose this host for this kind of token.
    pub(super) is_chosen: bool,
    pub(super) token: Option<Token>,
}

/// `None` where the remote is no known forge. This asks the network only about a `--forge-url`
/// whose kind nothing else tells, and then without a token.
pub fn locate(
    hints: Hints<'_>,
    env: &Environment,
    observer: &dyn Observer,
) -> Result<Option<Location>> {
    let remote = hints.remote_url.and_then(Remote::parse);
    let known = sites::known(env);
    let found = match hints.forge_url {
        Some(text) => {
            let (url, told) = sites::from_flag(text)?;
            let listed = known.iter().find(|site| site.url == url).map(|site| site.kind);
            let kind = hints.kind.or(told).or(listed);
            Some((kind.map_or_else(|| probe::kind_of(&url, observer), Ok)?, url))
        }
        None => site_of(remote.as_ref(), hints, &known)?,
    };
    let Some((kind, site)) = found else { return Ok(None) };

    let repo = hints.repo.or_else(|| Some(remote.as_ref()?.repo(&site, kind)));
    let repo = repo.filter(|repo| is_repo_name(repo, kind)).ok_or_else(|| {
        let source = if hints.repo.is_some() { "--repo" } else { "the remote's URL" };
        usage(format!("{source} names no repository on {kind}"), "pass --repo OWNER/NAME")
    })?;
    let variables = token::allowed(kind, &site, hints.forge_url.is_some(), &known);
    Ok(Some(Location {
        kind,
        repo: repo.to_owned(),
        is_chosen: !variables.is_empty(),
        token: token::find(variables, &site, env)?,
        site,
    }))
}

fn site_of(
    remote: Option<&Remote>,
    hints: Hints<'_>,
    known: &[Site],
) -> Result<Option<(ForgeKind, Url)>> {
    if let Some(remote) = remote {
        if let Some(site) = known.iter().find(|site| remote.is_on(site)) {
            return Ok(Some((hints.kind.unwrap_or(site.kind), site.url.clone())));
        }
        if let Some(kind) = hints.kind {
            return Ok(remote.site(kind).map(|site| (kind, site)));
        }
    }
    if hints.repo.is_none() {
        return Ok(None);
    }
    let named: Vec<&Site> = known
        .iter()
        .filter(|site| site.is_named && hints.kind.is_none_or(|kind| kind == site.kind))
        .collect();
    match named.first() {
        Some(site) if named.iter().all(|other| other.url == site.url) => {
            Ok(Some((site.kind, site.url.clone())))
        }
        _ => Err(usage("nothing tells which forge --repo is on", "pass --forge-url URL as well")),
    }
}

/// The name goes into URLs as it is.
fn is_repo_name(name: &str, kind: ForgeKind) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let parts: Vec<&str> = name.split('/').collect();
    (parts.len() == 2 || (parts.len() > 2 && kind == ForgeKind::GitLab))
        && parts.iter().all(|part| !["", ".", ".."].contains(part) && part.chars().all(is_plain))
}

fn usage(message: impl Into<String>, remedy: &str) -> Error {
    Error::new(ErrorKind::Usage, message, remedy)
}

impl Location {
    /// The forge's address, without a slash at the end.
    pub fn site(&self) -> &str {
        self.site.as_str().trim_end_matches('/')
    }

    /// The repository's front page.
    pub fn web_url(&self) -> String {
        format!("{}{}", self.site, self.repo)
    }

    /// The variable or command that gave the token, if there is one.
    pub fn token_source(&self) -> Option<&'static str> {
        self.token.as_ref().map(|token| token.source)
    }

    pub fn api_root(&self) -> Url {
        let mut root = self.site.clone();
        match self.api_host() {
            Some(host) if root.set_host(Some(&host)).is_ok() => {}
            _ => root.set_path(&format!("{}{}", self.site.path(), sites::api_path(self.kind))),
        }
        root
    }

    /// Relative to `api_root`.
    pub(super) fn graphql_path(&self) -> &'static str {
        if self.api_host().is_some() { "graphql" } else { "../graphql" }
    }

    /// GitHub's cloud serves its API from a host of its own.
    fn api_host(&self) -> Option<String> {
        let host = self.site.host_str().filter(|_| self.kind == ForgeKind::GitHub)?;
        sites::is_github_cloud(host).then(|| format!("api.{host}"))
    }
}
