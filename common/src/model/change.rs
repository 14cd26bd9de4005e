//! Changes, as users name them and once they are pinned to a commit.

use std::collections::HashSet;
use std::fmt;
use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::CommitId;
use super::pull::{PullRequest, Pulls};
use crate::{Error, Result};

const MAX_CHANGES: usize = 5_000;

/// A change as the user named it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ChangeName {
    Pull {
        number: u64,
        /// A prefix of the only head that will do.
        pin: Option<String>,
        /// The repository's address, where a URL named it.
        repository: Option<String>,
    },
    Revision(String),
    /// The work tree that this folder is in, as it is on disk.
    Path(String),
}

/// What identifies a change whatever its head: a pull request's number, or a revision or a path as typed.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct ChangeId(String);

/// A change that is pinned to a commit. What says only how one run came by it is not stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub id: ChangeId,
    pub head: CommitId,
    /// Its number, if it is a pull request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull: Option<u64>,
    /// A pull request's title, if the forge was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// A pull request's description, or nothing if the forge was not asked.
    #[serde(skip)]
    pub description: String,
    /// The user asked for this very change, and did not leave the choice to landgate.
    #[serde(skip)]
    pub is_named: bool,
    /// The prefix of its head that the user gave, as in `12@3fa9c1e`.
    #[serde(skip)]
    pub pin: Option<String>,
    /// Its head was made from a work tree's files, and must never leave this machine.
    #[serde(skip)]
    pub is_uncommitted: bool,
    /// A `landgate submit` waits to hear what becomes of it.
    #[serde(skip)]
    pub is_submitted: bool,
    /// What commit messages call it, if it was named as `HEAD` or in some other way that means nothing later.
    #[serde(skip)]
    pub lasting_name: Option<String>,
    #[serde(skip)]
    pub trust: Trust,
}

/// How far the code at a change's head is trusted.
///
/// A head has consent if a writer other than its author has approved it, or it was given to `--allow`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// Nothing is known against it, and consent would give it nothing more.
    #[default]
    Ordinary,
    /// It comes from a fork, by somebody who cannot write, and has no consent.
    Untrusted,
    /// It is not untrusted, but only with consent may it edit the CI's own definition.
    WithoutConsent,
    WithConsent,
}

impl Trust {
    pub fn of(is_strangers: bool, has_consent: bool) -> Self {
        if has_consent {
            Self::WithConsent
        } else if is_strangers {
            Self::Untrusted
        } else {
            Self::WithoutConsent
        }
    }
}

impl ChangeId {
    /// Names the first few of `ids`, and says how many more there are.
    pub fn labels(ids: &[Self]) -> String {
        crate::text::first_few(&Vec::from_iter(ids.iter().map(Self::label)))
    }

    /// Its number, if it is a pull request.
    pub fn pull(&self) -> Option<u64> {
        number(self)
    }

    /// Whether it names a work tree.
    pub fn is_path(&self) -> bool {
        is_path(self)
    }

    /// How messages show it: `#12` or `topic`.
    pub fn label(&self) -> String {
        self.pull().map_or_else(|| self.to_string(), |_| format!("#{self}"))
    }
}

impl Deref for ChangeId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ChangeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Change {
    pub fn label(&self) -> String {
        self.id.label()
    }

    /// Its pull request, if that is among `pulls`.
    pub fn pull_in<'p>(&self, pulls: &'p Pulls) -> Option<&'p PullRequest> {
        pulls.get(&self.pull?)
    }

    /// The name that finds it again, wherever its head is by then.
    pub fn name(&self) -> ChangeName {
        match self.pull {
            Some(number) => ChangeName::Pull { number, pin: None, repository: None },
            None if self.id.is_path() => ChangeName::Path(self.id.to_string()),
            None => ChangeName::Revision(self.id.to_string()),
        }
    }
}

impl ChangeName {
    /// Reads words that may each hold several names, separated by commas. A repeat counts once.
    pub fn parse_all<'w>(words: impl IntoIterator<Item = &'w str>) -> Result<Vec<Self>> {
        Self::parse_each(words.into_iter().flat_map(|word| word.split(',')).map(str::trim))
    }

    /// Reads texts that each hold one name, or nothing. A repeat counts once.
    pub fn parse_each<'t>(texts: impl IntoIterator<Item = &'t str>) -> Result<Vec<Self>> {
        let mut seen = HashSet::new();
        let mut names = Vec::new();
        for text in texts {
            if !text.is_empty() {
                let name = Self::parse(text)?;
                if seen.insert(name.clone()) {
                    names.push(name);
                }
                check_change_count(names.len())?;
            }
        }
        Ok(names)
    }

    pub fn parse(text: &str) -> Result<Self> {
        if let Some(pull) = Self::pull_from_number(text).or_else(|| Self::pull_from_url(text)) {
            return Ok(pull);
        }
        if !may_be_revision(text) {
            return Err(Error::change(
                format!("`{}` is not the name of a change", super::redact::urls(text)),
                "name a pull request (12, #12 or its URL), a branch, a commit or a work tree (./x)",
            ));
        }
        Ok(if is_path(text) { Self::Path } else { Self::Revision }(text.to_owned()))
    }

    /// Reads `text` as a revision, unless the command line would take it for a pull request or a list.
    pub fn if_read_as_revision(text: &str) -> Option<Self> {
        let name = Self::Revision(text.to_owned());
        (Self::parse_all([text]).ok()? == std::slice::from_ref(&name)).then_some(name)
    }

    fn pull_from_number(text: &str) -> Option<Self> {
        let text = text.strip_prefix(['#', '!']).unwrap_or(text);
        let (digits, pin) = text.split_once('@').map_or((text, None), |(n, pin)| (n, Some(pin)));
        let is_id =
            |pin: &str| matches!(pin.len(), 4..=40) && pin.bytes().all(|b| b.is_ascii_hexdigit());
        let pin = match pin {
            Some(pin) if is_id(pin) => Some(pin.to_lowercase()),
            Some(_) => return None,
            None => None,
        };
        Some(Self::Pull { number: number(digits)?, pin, repository: None })
    }

    fn pull_from_url(text: &str) -> Option<Self> {
        let url = url::Url::parse(text).ok().filter(|url| url.scheme().starts_with("http"))?;
        let parts: Vec<&str> = url.path_segments()?.collect();
        let (at, number) = parts.windows(2).enumerate().skip(2).find_map(|(at, pair)| {
            matches!(pair[0], "pull" | "pulls" | "merge_requests").then_some((at, number(pair[1])?))
        })?;
        let path = parts[..at].join("/");
        let repository = format!("{}/{}", url.host_str()?, path.trim_end_matches("/-"));
        Some(Self::Pull { number, pin: None, repository: Some(repository) })
    }

    /// Whether `head` is at its pin, if it has one.
    pub fn matches_pin(&self, head: CommitId) -> bool {
        self.pin().is_none_or(|pin| head.to_string().starts_with(pin))
    }

    pub fn pin(&self) -> Option<&String> {
        match self {
            Self::Pull { pin, .. } => pin.as_ref(),
            Self::Revision(_) | Self::Path(_) => None,
        }
    }

    /// Its number, if it is a pull request.
    pub fn pull(&self) -> Option<u64> {
        match self {
            Self::Pull { number, .. } => Some(*number),
            Self::Revision(_) | Self::Path(_) => None,
        }
    }

    /// The change that it names, once that is found at `head`.
    pub fn at(&self, head: CommitId) -> Change {
        Change {
            id: self.id(),
            head,
            pull: self.pull(),
            is_named: false,
            is_uncommitted: false,
            is_submitted: false,
            lasting_name: None,
            trust: Trust::Ordinary,
            title: None,
            description: String::new(),
            pin: self.pin().cloned(),
        }
    }

    pub fn id(&self) -> ChangeId {
        ChangeId(match self {
            Self::Pull { number, .. } => number.to_string(),
            Self::Revision(typed) | Self::Path(typed) => typed.clone(),
        })
    }
}

/// Rules out what git would take for an option, and what may hold a password.
pub fn may_be_revision(text: &str) -> bool {
    !(text.starts_with('-') || text.contains("://") || text.contains(char::is_control))
}

/// No ref's name begins as a path does.
pub fn is_path(text: &str) -> bool {
    !text.is_empty() && matches!(text.split('/').next(), Some("" | "." | ".."))
}

fn number(digits: &str) -> Option<u64> {
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    digits.parse().ok()
}

pub fn check_change_count(changes: usize) -> Result<()> {
    if changes <= MAX_CHANGES {
        return Ok(());
    }
    Err(Error::limit(
        format!("a run takes at most {MAX_CHANGES} changes"),
        "name fewer changes, over several runs",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pull(number: u64, pin: Option<&str>, repository: Option<&str>) -> ChangeName {
        ChangeName::Pull {
            number,
            pin: pin.map(Into::into),
            repository: repository.map(Into::into),
        }
    }

    #[test]
    fn pull_requests_have_several_spellings() {
        for (text, name) in [
            ("12", pull(12, None, None)),
            ("#12", pull(12, None, None)),
            ("!12@3FA9c1e", pull(12, Some("3fa9c1e"), None)),
            ("https://github.com/o/r/pull/12/files#x", pull(12, None, Some("github.com/o/r"))),
            ("https://h.test/o/pull/pulls/12", pull(12, None, Some("h.test/o/pull"))),
            ("https://h.test/g/s/r/-/merge_requests/12", pull(12, None, Some("h.test/g/s/r"))),
            ("../12", ChangeName::Path("../12".into())),
            (".", ChangeName::Path(".".into())),
            ("a/b", ChangeName::Revision("a/b".into())),
            ("+12", ChangeName::Revision("+12".into())),
            ("12@{1}", ChangeName::Revision("12@{1}".into())),
        ] {
            assert_eq!(ChangeName::parse(text).unwrap(), name);
        }
    }

    #[test]
    fn a_repeat_counts_once() {
        let names = ChangeName::parse_all(["12, topic,", "#12", "13"]).unwrap();
        assert_eq!(names.iter().map(|name| name.id().0).collect::<Vec<_>>(), ["12", "topic", "13"]);
    }
}
