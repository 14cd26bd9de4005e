//! Parses git config, and selects the parts that are passed on to git in our own repositories.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};

/// A list of git config keys and values, in order. It is not `Debug`, since values may be secrets.
#[derive(Clone, Default)]
pub(super) struct Settings(Vec<(BString, BString)>);

impl Settings {
    /// Parses the output of `git config --list -z`, where sections and names are in lower case.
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

    /// Returns `x` and the value of each key that has the form `section.x.name`.
    pub fn subsections(&self, section: &str, name: &str) -> impl Iterator<Item = (String, String)> {
        let prefix = format!("{section}.");
        let suffix = format!(".{name}");
        self.iter().filter_map(move |(key, value)| {
            let subsection =
                key.strip_prefix(prefix.as_bytes())?.strip_suffix(suffix.as_bytes())?;
            Some((subsection.as_bstr().to_string(), value.to_string()))
        })
    }

    /// Keeps the settings that say how to reach a remote. None of them alters a merge.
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
        // With fetch refspecs, a push would leave tracking refs in our repository.
        self.starting_with(PREFIXES).filter(|key| !is_remote_key(key, ".fetch"))
    }

    /// Keeps the settings that say who commits, and how commits are signed.
    pub fn identity(&self) -> Self {
        self.starting_with(&["author.", "committer.", "gpg.", "user."])
    }

    fn starting_with(&self, prefixes: &[&str]) -> Self {
        self.filter(|key| prefixes.iter().any(|prefix| key.starts_with_str(prefix)))
    }

    pub fn filter(&self, keep: impl Fn(&BStr) -> bool) -> Self {
        self.iter().filter(|(key, _)| keep(key)).collect()
    }

    /// Resolves each remote's relative path against `folder`.
    pub fn with_absolute_paths(mut self, folder: &Path) -> Self {
        for (key, value) in &mut self.0 {
            let path = folder.join(OsStr::from_bytes(value));
            if is_remote_key(key, ".url") && (value.starts_with(b".") || path.exists()) {
                *value = path.as_os_str().as_bytes().into();
            }
        }
        self
    }

    /// Removes one equal entry for each in `other`. A header that is set twice is sent twice.
    pub fn without(mut self, other: &Self) -> Self {
        for entry in &other.0 {
            if let Some(index) = self.0.iter().position(|own| own == entry) {
                self.0.remove(index);
            }
        }
        self
    }
}

fn is_remote_key(key: &[u8], suffix: &str) -> bool {
    key.starts_with(b"remote.") && key.ends_with_str(suffix)
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(k, v)| (k.as_ref().into(), v.as_ref().into())).collect())
    }
}
