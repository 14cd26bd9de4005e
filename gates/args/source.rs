//! What changes land on, and by which rules.

use std::path::PathBuf;

use clap::Args;
use landgate_common::engine::Request;
use landgate_common::model::landing::Method;

use crate::next::Flags;

#[derive(Args)]
#[command(next_help_heading = "Repository")]
pub struct SourceArgs {
    /// What changes land on [default: the remote's default branch, as it is now]
    #[arg(long, value_name = "REV")]
    base: Option<String>,

    /// Where the base and pull requests are [default: upstream, origin, or the only remote]
    #[arg(long, value_name = "NAME")]
    remote: Option<String>,

    /// How a change lands: merge, squash or rebase [default: the policy's, or merge]
    #[arg(long)]
    method: Option<Method>,

    /// Use this policy in place of the base's landgate.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Do not contact the remote; the base may be old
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
        }
    }

    pub fn flags(&self) -> Flags {
        Flags::default()
            .values("--base", &self.base)
            .values("--remote", &self.remote)
            .values("--method", self.method)
            .values("--config", self.config.as_ref().map(|path| path.display()))
            .switch("--offline", self.offline)
    }
}
