//! A git remote's URL, less any credentials in it.

use url::Url;

use super::sites::{self, Site};
use crate::model::address;
use crate::model::pull::ForgeKind;

pub struct Remote {
    host: String,
    /// The scheme, host and port, where the remote is reached over HTTP.
    web_root: Option<Url>,
    /// Without `.git`, or a slash at either end.
    path: String,
}

impl Remote {
    /// `None` for a local path, and for a transport that no forge uses.
    pub fn parse(text: &str) -> Option<Self> {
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

    pub fn is_on(&self, site: &Site) -> bool {
        match &self.web_root {
            Some(root) if site.is_named || root.port().is_some() => {
                root.origin() == site.url.origin() && self.below(&site.url).is_some()
            }
            // The port of ssh says nothing about that of the web, and a public forge has one site.
            _ => site.url.host_str() == Some(&self.host),
        }
    }

    /// The likeliest address of a forge that only the policy knows of.
    pub fn site(&self, kind: ForgeKind) -> Option<Url> {
        let Some(root) = &self.web_root else { return sites::parse(&self.host) };
        let prefix = self.path.strip_suffix(self.repo(root, kind))?;
        sites::parse(&format!("{root}{prefix}"))
    }

    pub fn repo(&self, site: &Url, kind: ForgeKind) -> &str {
        if kind == ForgeKind::GitLab {
            return self.web_root.as_ref().and(self.below(site)).unwrap_or(&self.path);
        }
        let owner = self.path.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1);
        &self.path[owner..]
    }

    fn below(&self, site: &Url) -> Option<&str> {
        self.path.strip_prefix(site.path().trim_start_matches('/'))
    }
}
