//! What changes land on, and by which rules.

use std::path::PathBuf;

use clap::Args;
use landgate_common::engine::{Request, Session};
use landgate_common::model::landing::Method;
use landgate_common::model::redact;

use crate::next::Flags;

#[derive(Args, Clone)]
#[command(next_help_heading = "Repository")]
pub struct SourceArgs {
    /// What changes land on [default: the remote's default branch, as it is now]
    #[arg(long, value_name = "REV")]
    base: Option<String>,

    /// Where the base and pull requests are [default: upstream, origin, or the only remote]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,

    /// The repository on the forge, where the remote's URL does not tell
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,

    /// The forge's address, where the remote's URL does not tell; your token is sent there
    #[arg(long, value_name = "URL")]
    forge_url: Option<String>,

    /// How a change lands: merge, squash or rebase [default: the policy's, or merge]
    #[arg(long)]
    method: Option<Method>,

    /// Use this policy in place of the base's landgate.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Do not contact the remote or the forge; the base may be old
    #[arg(long)]
    pub offline: bool,
}

impl SourceArgs {
    pub fn request(&self) -> Request {
        Request {
            base: self.base.clone(),
            remote: self.remote.clone(),
            method: self.method,
            config: self.config.clone(),
            offline: self.offline,
            repo: self.repo.clone(),
            forge_url: self.forge_url.clone(),
        }
    }

    /// With what a report supplied spelled out, for a next command that has no report.
    pub fn found_by(&self, request: &Request, session: &Session<'_>) -> Self {
        let is_usual = session.method == session.policy.config.merge.method;
        Self {
            base: Some(session.base.name.clone()),
            remote: request.remote.clone().filter(|_| session.place.user.remote_names().len() > 1),
            method: (!is_usual).then_some(session.method),
            ..self.clone()
        }
    }

    pub fn without_config(&self) -> Self {
        Self { config: None, ..self.clone() }
    }

    pub fn flags(&self) -> Flags {
        Flags::default()
            .values("--base", &self.base)
            .values("--remote", &self.remote)
            .values("--repo", &self.repo)
            .values("--forge-url", self.forge_url.as_deref().map(redact::urls))
            .values("--method", self.method)
            .values("--config", self.config.as_ref().map(|path| path.display()))
            .switch("--offline", self.offline)
    }
}
