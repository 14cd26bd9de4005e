//! Sends requests to a forge. It decides where the token goes, what is retried, and for how long.

mod paging;
mod reply;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Timeout};
use url::{Host, Url};

pub(super) use reply::Reply;

use super::location::Location;
use crate::events::{Detail, Note};
use crate::process::{signals, silence};
use crate::retry::doubling;
use crate::{Error, Observer, Result};

const ATTEMPTS: u32 = 3;
const PAUSES: ExponentialBuilder =
    doubling(Duration::from_millis(500)).with_max_times(ATTEMPTS as usize - 1);
/// The total time that one request may spend waiting for rate limits.
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(120);
const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: u32 = 5;
const MAX_REPLY_BYTES: u64 = 32 << 20;

/// An HTTP client for one forge's API.
pub(super) struct Api<'a> {
    pub location: Location,
    pub observer: &'a dyn Observer,
    agent: Agent,
    account: OnceLock<String>,
    is_down: AtomicBool,
}

/// A request that got no usable answer.
struct FailedRequest {
    error: Error,
    state: RequestState,
}

/// What is known about a failed request, which decides whether it may be sent again.
#[derive(PartialEq)]
enum RequestState {
    /// The request failed in a way that a retry would not mend.
    Failed,
    /// The forge is done with the request, and may or may not have carried it out.
    Unknown,
    /// The forge may still be working on it.
    InFlight,
}

impl From<Error> for FailedRequest {
    fn from(error: Error) -> Self {
        Self { error, state: RequestState::Failed }
    }
}

impl<'a> Api<'a> {
    pub fn new(location: Location, observer: &'a dyn Observer) -> Self {
        Self {
            agent: agent(&location.site),
            location,
            observer,
            account: OnceLock::new(),
            is_down: AtomicBool::new(false),
        }
    }

    /// Tells whether the last request got no reply, or a server's error.
    pub fn is_down(&self) -> bool {
        self.is_down.load(Ordering::SeqCst)
    }

    /// Returns the API path of something in the repository, on GitHub or Gitea.
    pub fn in_repo(&self, path: impl std::fmt::Display) -> String {
        format!("repos/{}/{path}", self.location.repo)
    }

    /// Adds the repository's `$owner` and `$name` to the variables of a GraphQL query on GitHub.
    pub fn with_repo(&self, mut variables: Value) -> Value {
        let (owner, name) = self.location.repo.split_once('/').unwrap_or_default();
        (variables["owner"], variables["name"]) = (owner.into(), name.into());
        variables
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(&self.send(Method::GET, path, None)?)
    }

    /// Sets fields to fixed values, which is safe to repeat.
    pub fn update(&self, method: Method, path: &str, fields: &Value) -> Result<()> {
        self.require_token()?;
        self.ensure_success(&self.send(method, path, Some(fields))?)
    }

    /// Sends a request that is safe to repeat. The reply may be a refusal.
    pub fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        self.send_to(&method, &self.url(path)?, body)
    }

    /// Posts something that must not be posted twice. `count_copies` counts the identical posts on
    /// the forge, which shows whether a post arrived although its reply was lost.
    pub fn post_once(
        &self,
        path: &str,
        body: &Value,
        count_copies: impl Fn() -> Result<usize>,
    ) -> Result<()> {
        self.require_token()?;
        let url = self.url(path)?;
        let before = count_copies()?;
        // Even the last attempt is followed by a pause, in which the post can still show up.
        let mut pauses = PAUSES.with_max_times(ATTEMPTS as usize).build().peekable();
        loop {
            let failure = match self.send_following(&Method::POST, &url, Some(body)) {
                Ok(reply) => return self.parse::<serde_json::Map<_, _>>(&reply).map(drop),
                Err(failure) if failure.state == RequestState::Failed => return Err(failure.error),
                Err(failure) => failure,
            };
            self.pause(pauses.next().unwrap_or_default(), &failure.error)?;
            if count_copies()? > before {
                return Ok(());
            }
            if failure.state == RequestState::InFlight || pauses.peek().is_none() {
                let remedy = "the post may yet arrive: look on the forge before you try again";
                return Err(Error { remedy: remedy.into(), ..failure.error });
            }
        }
    }

    /// Returns the token's account. The answer from `ask` is cached.
    pub fn account(&self, ask: impl FnOnce() -> Result<String>) -> Result<String> {
        self.require_token()?;
        let account = self.account.get().cloned().map_or_else(ask, Ok)?;
        Ok(self.account.get_or_init(|| account).clone())
    }

    pub fn require_token(&self) -> Result<()> {
        if self.location.token.is_some() {
            return Ok(());
        }
        Err(self.error("needs a token for this, and has been given none", self.token_remedy()))
    }

    /// Resolves `path` against the root of the REST API.
    fn url(&self, path: &str) -> Result<Url> {
        self.location.api_root().join(path).map_err(|cause| self.unexpected(cause))
    }

    fn send_to(&self, method: &Method, url: &Url, body: Option<&Value>) -> Result<Reply> {
        for pause in PAUSES.build() {
            match self.send_following(method, url, body) {
                Ok(reply) => return Ok(reply),
                Err(failure) if failure.state == RequestState::Failed => return Err(failure.error),
                Err(failure) => self.pause(pause, &failure.error)?,
            }
        }
        self.send_following(method, url, body).map_err(|failure| failure.error)
    }

    fn pause(&self, pause: Duration, cause: &Error) -> Result<()> {
        self.observer.detail(Detail::RequestFailed(cause));
        signals::sleep(pause)
    }

    /// Sends a request, follows redirects, waits out rate limits and renews a token that has ended. All of
    /// those mean that nothing was carried out, so even a post may be sent again.
    fn send_following(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
    ) -> std::result::Result<Reply, FailedRequest> {
        let mut url = url.clone();
        let mut redirects = 0;
        let mut waited = Duration::ZERO;
        let mut has_renewed = false;
        loop {
            signals::check()?;
            self.observer.detail(Detail::Request { method: method.as_str(), path: url.path() });
            let secret = self.location.token();
            let reply = self
                .send_raw(method, &url, secret.as_deref(), body)
                .map_err(|cause| self.no_reply(&cause));
            let is_down = match &reply {
                Ok(reply) => reply.status >= 500,
                Err(failure) => failure.state != RequestState::Failed,
            };
            self.is_down.store(is_down, Ordering::SeqCst);
            let reply = reply?;
            if let Some(wait) = reply.rate_limit() {
                waited = waited.saturating_add(wait);
                if waited > MAX_RATE_LIMIT_WAIT {
                    return Err(self.rate_limited(&reply, wait).into());
                }
                self.observer.note(Note::RateLimited(self.location.kind, wait));
                signals::sleep(wait)?;
            } else if let Some(target) = reply.redirect()
                && redirects < MAX_REDIRECTS
            {
                url = self.resolve_on_same_host(&url, target)?;
                redirects += 1;
            } else if reply.status == 401
                && !has_renewed
                && let Some((token, refused)) = self.location.token.as_ref().zip(secret)
                && token.renew(&refused)?
            {
                has_renewed = true;
            } else if reply.status >= 500 {
                // A 504 means that a gateway gave up. The server behind it may still be working.
                let state = if reply.status == 504 {
                    RequestState::InFlight
                } else {
                    RequestState::Unknown
                };
                if let Some(wait) = reply.retry_after() {
                    if wait > MAX_RATE_LIMIT_WAIT / ATTEMPTS {
                        return Err(self.rate_limited(&reply, wait).into());
                    }
                    self.observer.note(Note::ForgeBusy(self.location.kind, wait));
                    signals::sleep(wait)?;
                }
                return Err(FailedRequest { error: self.refusal(&reply), state });
            } else {
                return Ok(reply);
            }
        }
    }

    fn send_raw(
        &self,
        method: &Method,
        url: &Url,
        secret: Option<&str>,
        body: Option<&Value>,
    ) -> std::result::Result<Reply, ureq::Error> {
        let mut request = Request::builder().method(method).uri(url.as_str());
        if let Some(secret) = secret {
            request = request.header("authorization", format!("Bearer {secret}"));
        }
        let response = match body {
            None => self.agent.run(request.body(())?),
            Some(body) => {
                let request = request.header("content-type", "application/json");
                self.agent.run(request.body(body.to_string())?)
            }
        };
        let (head, mut body) = response?.into_parts();
        Ok(Reply {
            method: method.clone(),
            url: url.clone(),
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.with_config().limit(MAX_REPLY_BYTES).read_to_vec()?,
        })
    }

    /// Resolves every address that comes from a reply, so that no request goes to another host.
    fn resolve_on_same_host(&self, from: &Url, target: &str) -> Result<Url> {
        let url = from.join(target).map_err(|cause| self.unexpected(cause))?;
        if url.origin() == from.origin() {
            return Ok(url);
        }
        Err(self.error(
            format!("points to another host, {}", url.origin().ascii_serialization()),
            "if the forge has moved there, name it with --forge-url",
        ))
    }

    fn no_reply(&self, cause: &ureq::Error) -> FailedRequest {
        let state = match cause {
            ureq::Error::BodyExceedsLimit(_) => {
                return self.unexpected(format!("over {} MiB", MAX_REPLY_BYTES >> 20)).into();
            }
            // A bad certificate is reported as invalid data.
            ureq::Error::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                RequestState::Failed
            }
            ureq::Error::Timeout(Timeout::Resolve | Timeout::Connect) => RequestState::Unknown,
            ureq::Error::Timeout(_) => RequestState::InFlight,
            _ => RequestState::Unknown,
        };
        let remedy = "check the address, the network, HTTPS_PROXY and the system's certificates";
        FailedRequest { error: self.error(format!("did not answer: {cause}"), remedy), state }
    }
}

fn agent(site: &Url) -> Agent {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which no forge requires")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(ring);
    let config = Agent::config_builder()
        .user_agent(concat!("landgate/", env!("CARGO_PKG_VERSION")))
        .accept("application/json")
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_resolve(Some(silence::limit()))
        .timeout_connect(Some(silence::limit().min(MAX_CONNECT_TIME)))
        .timeout_per_read(Some(silence::limit()))
        .timeout_per_write(Some(silence::limit()))
        .tls_config(tls.build());
    let is_loopback = match site.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    // A proxy would connect to its own loopback interface, and not to ours.
    if is_loopback { config.proxy(None) } else { config }.build().into()
}

/// Escapes `text` for use as one path segment or one query value.
pub(super) fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}
