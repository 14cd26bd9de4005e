//! The forges that are known without asking: the public ones, and those that the caller names.

use url::Url;

use super::{Environment, usage};
use crate::Result;
use crate::model::pull::ForgeKind::{self, GitHub, GitLab, Gitea};

pub struct Site {
    pub url: Url,
    pub kind: ForgeKind,
    /// The kind of forge whose token variables the caller has let go here.
    pub tokens_of: Option<ForgeKind>,
    /// A variable names it.
    pub is_named: bool,
}

/// Most telling first.
pub fn known(env: &Environment) -> Vec<Site> {
    // Gitea's and Forgejo's Actions imitate GitHub's variables.
    let imitated = ["GITEA_ACTIONS", "FORGEJO_ACTIONS"].iter().any(|name| env.contains_key(*name))
        || env.get("GITHUB_API_URL").is_some_and(|url| url.ends_with("/api/v1"));
    let named = [
        ("GITEA_URL", Gitea, Gitea),
        ("GITLAB_HOST", GitLab, GitLab),
        ("CI_SERVER_URL", GitLab, GitLab),
        ("GH_HOST", GitHub, GitHub),
        ("GITHUB_SERVER_URL", if imitated { Gitea } else { GitHub }, GitHub),
    ];
    let public = [
        ("github.com", GitHub, Some(GitHub)),
        ("gitlab.com", GitLab, Some(GitLab)),
        ("codeberg.org", Gitea, None),
        ("gitea.com", Gitea, None),
    ];
    let named = named.into_iter().filter_map(|(variable, kind, tokens_of)| {
        let url = parse(env.get(variable)?)?;
        Some(Site { url, kind, tokens_of: Some(tokens_of), is_named: true })
    });
    let public = public.into_iter().filter_map(|(host, kind, tokens_of)| {
        Some(Site { url: parse(host)?, kind, tokens_of, is_named: false })
    });
    named.chain(public).collect()
}

/// A bare host means HTTPS. Credentials are dropped.
pub fn parse(text: &str) -> Option<Url> {
    let scheme = if text.contains("://") { "" } else { "https://" };
    let url = Url::parse(&format!("{scheme}{}", text.trim())).ok()?;
    let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
    Url::parse(&format!("{origin}{path}/")).ok().filter(|url| url.scheme().starts_with("http"))
}

/// Takes the address of the API too, which tells the kind.
pub fn from_flag(text: &str) -> Result<(Url, Option<ForgeKind>)> {
    let url = parse(text).ok_or_else(|| {
        usage("--forge-url is no web address", "write it like https://git.example.com")
    })?;
    let api_host = url.host_str().and_then(|host| host.strip_prefix("api."));
    if let Some(site) = api_host.filter(|host| is_github_cloud(host)).and_then(parse) {
        return Ok((site, Some(GitHub)));
    }
    let told = [GitHub, GitLab, Gitea].into_iter().find_map(|kind| {
        let site = url.as_str().strip_suffix(api_path(kind)).filter(|site| site.ends_with('/'))?;
        Some((parse(site)?, Some(kind)))
    });
    Ok(told.unwrap_or((url, None)))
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
