//! git config, as a list of keys and values.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};

#[derive(Clone, Default)]
pub(super) struct Settings(Vec<(BString, BString)>);

impl Settings {
    /// From `git config --list -z`, where sections and names are in lower case.
    pub fn parse(listing: &[u8]) -> Self {
        let entries = listing.split_str("\0").filter(|entry| !entry.is_empty());
        entries.map(|entry| entry.split_once_str("\n").unwrap_or((entry, b"true"))).collect()
    }

    pub fn push(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.0.push((key.as_ref().into(), value.as_ref().into()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&BStr, &BStr)> {
        self.0.iter().map(|(key, value)| (key.as_bstr(), value.as_bstr()))
    }

    pub fn all(&self, key: &str) -> impl Iterator<Item = String> {
        self.iter().filter(move |(other, _)| *other == key).map(|(_, value)| value.to_string())
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.all(key).last()
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| git2::Config::parse_bool(value).unwrap_or(false))
    }

    /// Each `x` and value of a `section.x.name`.
    pub fn subsections(&self, section: &str, name: &str) -> impl Iterator<Item = (String, String)> {
        let (prefix, suffix) = (format!("{section}."), format!(".{name}"));
        self.iter().filter_map(move |(key, value)| {
            let subsection =
                key.strip_prefix(prefix.as_bytes())?.strip_suffix(suffix.as_bytes())?;
            Some((subsection.as_bstr().to_string(), value.to_string()))
        })
    }

    /// Those that say how to reach a remote. None of them alters a merge.
    pub fn transport(&self) -> Self {
        const PREFIXES: &[&str] = &[
            "core.askpass",
            "core.gitproxy",
            "core.sshcommand",
            "credential.",
            "http.",
            "lfs.",
            "protocol.",
            "remote.",
            "ssh.",
            "url.",
        ];
        let settings = self.starting_with(PREFIXES);
        // By its fetch refspecs a push would leave tracking refs in our repository.
        settings
            .iter()
            .filter(|(key, _)| !(key.starts_with(b"remote.") && key.ends_with(b".fetch")))
            .collect()
    }

    /// Those that say who commits, and how commits are signed.
    pub fn identity(&self) -> Self {
        self.starting_with(&["author.", "committer.", "gpg.", "user."])
    }

    fn starting_with(&self, prefixes: &[&str]) -> Self {
        self.iter()
            .filter(|(key, _)| prefixes.iter().any(|prefix| key.starts_with_str(prefix)))
            .collect()
    }

    /// With each remote's relative path made to start from `folder`.
    pub fn anchored_at(mut self, folder: &Path) -> Self {
        for (key, value) in &mut self.0 {
            let path = folder.join(OsStr::from_bytes(value));
            let is_address = key.starts_with(b"remote.") && key.ends_with(b".url");
            if is_address && (value.starts_with(b".") || path.exists()) {
                *value = path.as_os_str().as_bytes().into();
            }
        }
        self
    }

    /// Each entry of `other` takes away one like it, since a repeated header is sent twice.
    pub fn without(mut self, other: &Self) -> Self {
        for entry in &other.0 {
            if let Some(index) = self.0.iter().position(|own| own == entry) {
                self.0.remove(index);
            }
        }
        self
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut settings = Self::default();
        entries.into_iter().for_each(|(key, value)| settings.push(key, value));
        settings
    }
}

/// Values may be secrets.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} settings", self.0.len())
    }
}
