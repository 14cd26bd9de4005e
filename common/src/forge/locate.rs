//! Works out which forge hosts a repository, and which token may be sent to it.
//!
//! A token goes only to a host that the user chose, never to one that a repository chose.

use std::collections::HashMap;
use std::process::Command;

use serde_json::Value;
use ureq::http::Method;
use url::{Position, Url};

use super::http::Api;
use super::location::{Location, api_path, is_github_cloud};
use super::token::Token;
use crate::model::ForgeKind::{self, GitHub, GitLab, Gitea};
use crate::model::address;
use crate::process::{capture, signals};
use crate::{Error, ErrorKind, Observer, Result};

/// The user's environment variables.
pub type EnvVars = HashMap<String, String>;

/// What the command line, the policy and git say about the forge. It is not `Debug`, since a
/// remote's URL can hold a password.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    pub remote_url: Option<&'a str>,
    /// The value of `--repo`.
    pub repo: Option<&'a str>,
    /// The value of `--forge-url`.
    pub forge_url: Option<&'a str>,
    /// The value of `--token-command`.
    pub token_command: Option<&'a str>,
    /// The policy's `[forge] kind`.
    pub kind: Option<ForgeKind>,
}

/// Finds the repository's forge, or returns `None` if the remote is on no known forge. It uses the
/// network only to learn the kind of a `--forge-url`, and sends no token for that.
pub fn locate(
    hints: Hints<'_>,
    env: &EnvVars,
    observer: &dyn Observer,
) -> Result<Option<Location>> {
    let remote = hints.remote_url.and_then(RemoteUrl::parse);
    let known = known_sites(env);
    let found = match hints.forge_url {
        Some(text) => {
            let (url, implied) = parse_forge_url(text)?;
            let listed = known.iter().find(|site| site.url == url).map(|site| site.kind);
            let kind = hints.kind.or(implied).or(listed);
            Some((kind.map_or_else(|| probe_kind(&url, observer), Ok)?, url))
        }
        None => site_of(remote.as_ref(), hints, &known)?,
    };
    let Some((kind, site)) = found else { return Ok(None) };

    let repo = hints.repo.or_else(|| Some(remote.as_ref()?.repo(&site, kind)));
    let repo = repo.filter(|repo| is_repo_name(repo, kind)).ok_or_else(|| {
        let source = if hints.repo.is_some() { "--repo" } else { "the remote's URL" };
        usage(format!("{source} names no repository on {kind}"), "pass --repo OWNER/NAME")
    })?;
    let sources = token_sources(kind, &site, hints.forge_url.is_some(), &known);
    let is_trusted = !sources.is_empty();
    let token = match hints.token_command {
        Some(command) if is_trusted => Some(Token::of_command(command)?),
        Some(_) => {
            let message = format!("nothing lets the token from --token-command go to {site}");
            return Err(usage(message, "name that host with --forge-url"));
        }
        None => find_token(sources, &site, env)?,
    };
    Ok(Some(Location { kind, repo: repo.to_owned(), is_trusted, token, site }))
}

/// Chooses the forge when there is no `--forge-url`: by the remote, or else by the environment.
fn site_of(
    remote: Option<&RemoteUrl>,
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
        .filter(|site| site.is_from_env && hints.kind.is_none_or(|kind| kind == site.kind))
        .collect();
    match named.first() {
        Some(site) if named.iter().all(|other| other.url == site.url) => {
            Ok(Some((site.kind, site.url.clone())))
        }
        _ => Err(usage("nothing tells which forge --repo is on", "pass --forge-url URL as well")),
    }
}

/// Tells whether `name` is safe to put into a URL without escaping.
fn is_repo_name(name: &str, kind: ForgeKind) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let parts: Vec<&str> = name.split('/').collect();
    (parts.len() == 2 || (parts.len() > 2 && kind == GitLab))
        && parts.iter().all(|part| !["", ".", ".."].contains(part) && part.chars().all(is_plain))
}

fn usage(message: impl Into<String>, remedy: &str) -> Error {
    Error::usage(message, remedy)
}

/// A forge that is known without a request: a public one, or one named in the environment.
struct Site {
    url: Url,
    kind: ForgeKind,
    /// The user allows the token variables of this kind of forge to be sent here.
    tokens_of: Option<ForgeKind>,
    is_from_env: bool,
}

/// Lists the known forges. Where two match, the earlier one wins.
fn known_sites(env: &EnvVars) -> Vec<Site> {
    // Gitea's and Forgejo's Actions imitate GitHub's variables.
    let is_imitated =
        ["GITEA_ACTIONS", "FORGEJO_ACTIONS"].iter().any(|name| env.contains_key(*name))
            || env.get("GITHUB_API_URL").is_some_and(|url| url.ends_with("/api/v1"));
    let named = [
        ("GITEA_URL", Gitea, Gitea),
        ("GITLAB_HOST", GitLab, GitLab),
        ("CI_SERVER_URL", GitLab, GitLab),
        ("GH_HOST", GitHub, GitHub),
        ("GITHUB_SERVER_URL", if is_imitated { Gitea } else { GitHub }, GitHub),
    ];
    let public = [
        ("github.com", GitHub, Some(GitHub)),
        ("gitlab.com", GitLab, Some(GitLab)),
        ("codeberg.org", Gitea, None),
        ("gitea.com", Gitea, None),
    ];
    let named = named.into_iter().filter_map(|(variable, kind, tokens_of)| {
        let url = parse_site(env.get(variable)?)?;
        Some(Site { url, kind, tokens_of: Some(tokens_of), is_from_env: true })
    });
    let public = public.into_iter().filter_map(|(host, kind, tokens_of)| {
        Some(Site { url: parse_site(host)?, kind, tokens_of, is_from_env: false })
    });
    named.chain(public).collect()
}

/// Parses a forge's address and drops any credentials. A bare host means HTTPS.
fn parse_site(text: &str) -> Option<Url> {
    let scheme = if text.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{}", text.trim())).ok()?;
    let origin = url.origin().ascii_serialization();
    let path = url.path().trim_end_matches('/');
    Url::parse(&format!("{origin}{path}/")).ok().filter(|url| url.scheme().starts_with("http"))
}

/// Parses `--forge-url`. The flag may also give the API's address, which implies the kind of forge.
fn parse_forge_url(text: &str) -> Result<(Url, Option<ForgeKind>)> {
    let url = parse_site(text).ok_or_else(|| {
        usage("--forge-url is no web address", "write it like https://git.example.com")
    })?;
    let api_host = url.host_str().and_then(|host| host.strip_prefix("api."));
    if let Some(site) = api_host.filter(|host| is_github_cloud(host)).and_then(parse_site) {
        return Ok((site, Some(GitHub)));
    }
    let implied = [GitHub, GitLab, Gitea].into_iter().find_map(|kind| {
        let site = url.as_str().strip_suffix(api_path(kind)).filter(|site| site.ends_with('/'))?;
        Some((parse_site(site)?, Some(kind)))
    });
    Ok(implied.unwrap_or((url, None)))
}

/// A git remote's URL, without any credentials.
struct RemoteUrl {
    host: String,
    /// The scheme, host and port, if the remote uses HTTP or HTTPS.
    web_root: Option<Url>,
    /// The path, without `.git` and without a slash at either end.
    path: String,
}

impl RemoteUrl {
    /// Returns `None` for a local path, and for a transport that no forge uses.
    fn parse(text: &str) -> Option<Self> {
        let url = address::parse(text)?;
        let web_root = match url.scheme() {
            "http" | "https" => Some(Url::parse(&url.origin().ascii_serialization()).ok()?),
            "ssh" | "git+ssh" | "ssh+git" | "git" => None,
            _ => return None,
        };
        let host = match url.host_str()?.to_ascii_lowercase().as_str() {
            "ssh.github.com" | "www.github.com" => "github.com".to_owned(),
            "altssh.gitlab.com" => "gitlab.com".to_owned(),
            host => host.to_owned(),
        };
        Some(Self { host, web_root, path: address::repository_path(&url).to_owned() })
    }

    fn is_on(&self, site: &Site) -> bool {
        match &self.web_root {
            Some(root) if site.is_from_env || root.port().is_some() => {
                root.origin() == site.url.origin() && self.path_under(&site.url).is_some()
            }
            // The ssh port says nothing about the web port, and a public forge has only one site.
            _ => site.url.host_str() == Some(&self.host),
        }
    }

    /// Guesses the forge's address, for a host that is known only by the policy's `[forge] kind`.
    fn site(&self, kind: ForgeKind) -> Option<Url> {
        let Some(root) = &self.web_root else { return parse_site(&self.host) };
        let prefix = self.path.strip_suffix(self.repo(root, kind))?;
        parse_site(&format!("{root}{prefix}"))
    }

    fn repo(&self, site: &Url, kind: ForgeKind) -> &str {
        if kind == GitLab {
            return self.web_root.as_ref().and(self.path_under(site)).unwrap_or(&self.path);
        }
        let owner = self.path.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1);
        &self.path[owner..]
    }

    fn path_under(&self, site: &Url) -> Option<&str> {
        self.path.strip_prefix(site.path().trim_start_matches('/'))
    }
}

/// Asks a server which forge it is. No token is sent, since the right one is not known yet.
fn probe_kind(site: &Url, observer: &dyn Observer) -> Result<ForgeKind> {
    let mut failure = None;
    for (kind, path) in [(Gitea, "version"), (GitLab, "version"), (GitHub, "meta")] {
        let location = Location {
            kind,
            repo: String::new(),
            site: site.clone(),
            is_trusted: true,
            token: None,
        };
        let api = Api::new(location, observer);
        // A forge may redirect another forge's paths to a login page on another host.
        let reply = match api.send(Method::GET, path, None) {
            Ok(reply) => reply,
            Err(error) if error.kind == ErrorKind::Forge => {
                failure = Some(error.message.replacen(&format!("{kind} at "), "", 1));
                continue;
            }
            Err(error) => return Err(error),
        };
        let is_match = match kind {
            Gitea => {
                api.parse::<Value>(&reply).is_ok_and(|json| json["version"].is_string())
                    || reply.message().starts_with("Only signed in user")
            }
            GitLab => reply.status == 401 && reply.message() == "401 Unauthorized",
            GitHub => reply.header("x-github-request-id").is_some(),
        };
        if is_match {
            return Ok(kind);
        }
    }
    let cause = failure.unwrap_or_else(|| format!("{site} answers like none of them"));
    Err(usage(
        format!("cannot tell whether --forge-url is GitHub, GitLab or Gitea: {cause}"),
        "give the server's address with its scheme and without OWNER/NAME; if that is right, set `[forge] kind`, or end it in /api/v3, /api/v4 or /api/v1",
    ))
}

/// The name of the token source that is a command and not a variable.
const GH_CLI: &str = "`gh auth token`";

/// Lists the sources of the tokens that may be sent to `site`, best first.
fn token_sources(kind: ForgeKind, site: &Url, by_flag: bool, known: &[Site]) -> Vec<&'static str> {
    let on_host = || known.iter().filter(|known| known.url.origin() == site.origin());
    let mut sources = Vec::new();
    if by_flag || on_host().any(|known| known.tokens_of == Some(kind)) {
        sources.extend(match kind {
            GitHub => &["GH_TOKEN", "GITHUB_TOKEN", GH_CLI][..],
            GitLab => &["GITLAB_TOKEN"],
            Gitea => &["GITEA_TOKEN"],
        });
    }
    // In Gitea Actions, the job's token and its server go by GitHub's names.
    if kind == Gitea && on_host().any(|known| known.kind == kind && known.tokens_of == Some(GitHub))
    {
        sources.push("GITHUB_TOKEN");
    }
    sources
}

fn find_token(sources: Vec<&'static str>, site: &Url, env: &EnvVars) -> Result<Option<Token>> {
    for source in sources {
        let value = if source == GH_CLI { ask_gh(site, env)? } else { env.get(source).cloned() };
        if let Some(token) = Token::parse(&value.unwrap_or_default(), source)? {
            return Ok(Some(token));
        }
    }
    Ok(None)
}

/// Runs `gh auth token`. Returns `None` if gh is missing, or is not logged in to this host.
fn ask_gh(site: &Url, env: &EnvVars) -> Result<Option<String>> {
    // gh's logins are for HTTPS.
    if site.scheme() != "https" || !env.contains_key("PATH") {
        return Ok(None);
    }
    let mut command = Command::new("gh");
    let host = &site[Position::BeforeHost..Position::AfterPort];
    command.args(["auth", "token", "--hostname", host]).env_clear().envs(env);
    let output = capture(&mut command, Vec::new()).ok().filter(|output| output.status.success());
    signals::check()?;
    Ok(output.map(|output| String::from_utf8_lossy(&output.stdout).into()))
}
