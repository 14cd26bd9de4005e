//! Reads a forge's reply, and turns a bad one into an error with a remedy.

use std::fmt::Display;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{HeaderMap, Method};
use url::Url;

use super::Api;
use crate::model::ForgeKind;
use crate::{Error, Result};

const MAX_MESSAGE_CHARS: usize = 400;

/// An HTTP response, with the method and URL of its request.
pub struct Reply {
    pub(super) method: Method,
    pub(super) url: Url,
    pub status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn number(&self, header: &str) -> Option<u64> {
        self.header(header)?.parse().ok()
    }

    /// Returns the forge's error message, without the JSON around it.
    pub fn message(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let parts: Vec<String> = ["message", "error", "error_description", "errors"]
            .iter()
            .filter_map(|key| json.get(key).filter(|part| !part.is_null()))
            .map(|part| part.as_str().map_or_else(|| part.to_string(), str::to_owned))
            .collect();
        if parts.is_empty() { String::from_utf8_lossy(&self.body).into() } else { parts.join(": ") }
    }

    pub(super) fn redirect(&self) -> Option<&str> {
        // A forge answers 301 for a renamed repository before it does anything, so the same request may follow.
        // After a post, 302 and 303 may mean that it was carried out.
        let is_safe = matches!(self.status, 301 | 307 | 308)
            || (matches!(self.status, 302 | 303) && self.method == Method::GET);
        if is_safe { self.header("location") } else { None }
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        let date = || httpdate::parse_http_date(self.header("retry-after")?).ok();
        self.number("retry-after").map(Duration::from_secs).or_else(|| Some(self.until(date()?)))
    }

    /// Returns how long to wait, if this reply reports a rate limit.
    pub(super) fn rate_limit(&self) -> Option<Duration> {
        if !matches!(self.status, 403 | 429) && !self.is_graphql_rate_limit() {
            return None;
        }
        let reset = ["x-ratelimit", "ratelimit"].iter().find_map(|prefix| {
            self.number(&format!("{prefix}-remaining")).filter(|&left| left == 0)?;
            let reset = Duration::from_secs(self.number(&format!("{prefix}-reset"))?);
            Some(self.until(UNIX_EPOCH.checked_add(reset)?))
        });
        // GitHub asks clients to wait a minute if it gives no time.
        let fallback = (self.status != 403 || self.message().contains("rate limit"))
            .then_some(Duration::from_secs(60));
        Some(self.retry_after().or(reset).or(fallback)?.max(Duration::from_secs(1)))
    }

    /// GitHub's GraphQL API reports a rate limit as an error under status 200. Headers alone do not
    /// tell, since the last request that it allows also has none remaining.
    fn is_graphql_rate_limit(&self) -> bool {
        if self.status != 200 || !self.url.path().ends_with("/graphql") {
            return false;
        }
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        json["errors"].as_array().into_iter().flatten().any(|error| {
            error["type"] == "RATE_LIMITED"
                || error["message"].as_str().is_some_and(|text| text.contains("rate limit"))
        })
    }

    /// Returns the wait until `time` by the forge's clock, since ours may differ.
    fn until(&self, time: SystemTime) -> Duration {
        let date = self.header("date").and_then(|date| httpdate::parse_http_date(date).ok());
        let left = time.duration_since(date.unwrap_or_else(SystemTime::now)).unwrap_or_default();
        Duration::from_secs(left.as_secs() + 1)
    }

    fn summary(&self) -> String {
        format!(
            "answered {} to {} {}: {}",
            self.status,
            self.method,
            self.url.path(),
            self.message()
        )
    }
}

impl Api<'_> {
    pub fn ensure_success(&self, reply: &Reply) -> Result<()> {
        if (200..300).contains(&reply.status) { Ok(()) } else { Err(self.refusal(reply)) }
    }

    pub fn parse<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        self.ensure_success(reply)?;
        serde_json::from_slice(&reply.body).map_err(|cause| {
            self.unexpected(format!("{} {}: {cause}", reply.method, reply.url.path()))
        })
    }

    /// Builds every error about the forge, so that none holds the token or a terminal escape.
    pub fn error(&self, problem: impl Display, remedy: impl Into<String>) -> Error {
        let kind = self.location.kind;
        let site = self.location.site();
        Error::forge(format!("{kind} at {site} {}", self.printable(problem)), remedy)
    }

    /// Makes the forge's words safe to show: one short line, without the token.
    pub fn printable(&self, words: impl Display) -> String {
        let mut text = words.to_string();
        if let Some(secret) = self.location.token() {
            text = text.replace(&secret, "[token]");
        }
        let printable = text.chars().map(|c| if c.is_control() { ' ' } else { c });
        printable.take(MAX_MESSAGE_CHARS).collect::<String>().trim().into()
    }

    pub fn unexpected(&self, cause: impl Display) -> Error {
        self.error(
            format!("gave an unexpected reply: {cause}"),
            "check --forge-url and `[forge] kind`, and that no proxy or login page is in the way",
        )
    }

    pub(super) fn refusal(&self, reply: &Reply) -> Error {
        let remedy = match (reply.status, self.location.token_source()) {
            (401 | 403, None) => self.token_remedy(),
            (401, Some(source)) => format!("the token from {source} is refused: make a new one"),
            (403, Some(source)) => {
                let permissions = reply.header("x-accepted-github-permissions").map_or_else(
                    || "the permissions in docs/forges.md".into(),
                    |names| format!("the permission {}", self.printable(names)),
                );
                let scopes = match self.location.kind {
                    ForgeKind::GitHub => &format!("the `repo` scope, or {permissions}"),
                    ForgeKind::GitLab => "the `api` scope",
                    ForgeKind::Gitea => {
                        "the scopes write:repository, write:issue, read:user and read:organization"
                    }
                };
                format!("the token from {source} needs {scopes}, and its account write access")
            }
            (404, None) => format!("check the name; if it is private, {}", self.token_remedy()),
            (404, Some(source)) => {
                format!("check the name, and that the token from {source} can see the repository")
            }
            (300..=399, _) => "name the repository's present address with --forge-url".into(),
            (500.., _) => "try again when the forge has recovered".into(),
            _ => "mend what the forge names, and try again".into(),
        };
        self.error(reply.summary(), remedy)
    }

    pub(super) fn rate_limited(&self, reply: &Reply, wait: Duration) -> Error {
        let mut remedy = format!("try again in {}", humantime::format_duration(wait));
        if self.location.token.is_none() {
            remedy += &format!(", or {}", self.token_remedy());
        }
        self.error(reply.summary(), remedy)
    }

    pub(super) fn token_remedy(&self) -> String {
        let (token, host) = match self.location.kind {
            ForgeKind::GitHub => ("GH_TOKEN (or run `gh auth login`)", "GH_HOST"),
            ForgeKind::GitLab => ("GITLAB_TOKEN", "GITLAB_HOST"),
            ForgeKind::Gitea => ("GITEA_TOKEN", "GITEA_URL"),
        };
        if self.location.is_trusted {
            return format!("set {token}");
        }
        format!("set {token}, and let it go to this host with {host}={}", self.location.site())
    }
}
