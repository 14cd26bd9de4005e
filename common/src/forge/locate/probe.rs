//! Asks a server which forge it is. No token is sent, since we do not know yet whose it would be.

use serde_json::Value;
use ureq::http::Method;
use url::Url;

use super::{Location, usage};
use crate::forge::http::Api;
use crate::model::pull::ForgeKind;
use crate::{Observer, Result};

pub fn kind_of(site: &Url, observer: &dyn Observer) -> Result<ForgeKind> {
    let mut failure = None;
    for (kind, path) in
        [(ForgeKind::Gitea, "version"), (ForgeKind::GitLab, "version"), (ForgeKind::GitHub, "meta")]
    {
        let location = Location {
            kind,
            repo: String::new(),
            site: site.clone(),
            is_chosen: true,
            token: None,
        };
        let api = Api::new(location, observer);
        // One forge may send another's paths to a login page elsewhere.
        let reply = match api.send(Method::GET, path, None) {
            Ok(reply) => reply,
            Err(error) if error.kind == crate::ErrorKind::Forge => {
                failure = Some(error.message.replacen(&format!("{kind} at "), "", 1));
                continue;
            }
            Err(error) => return Err(error),
        };
        let is_it = match kind {
            ForgeKind::Gitea => {
                api.parse::<Value>(&reply).is_ok_and(|json| json["version"].is_string())
                    || reply.words().starts_with("Only signed in user")
            }
            ForgeKind::GitLab => reply.status == 401 && reply.words() == "401 Unauthorized",
            ForgeKind::GitHub => reply.header("x-github-request-id").is_some(),
        };
        if is_it {
            return Ok(kind);
        }
    }
    let cause = failure.unwrap_or_else(|| format!("{site} answers like none of them"));
    Err(usage(
        format!("cannot tell whether --forge-url is GitHub, GitLab or Gitea: {cause}"),
        "check the address; set `[forge] kind`, or end it in /api/v3, /api/v4 or /api/v1",
    ))
}
