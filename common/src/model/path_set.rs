//! Paths in a tree, named as git's pathspecs name them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::BStr;
use globset::{Glob, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tree::parent_directories;

/// Patterns start at the tree's root, a directory stands for all that is in it, and `*` also
/// matches `/`. A pattern that starts with `!` takes out what an earlier one matched.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(into = "Vec<String>", try_from = "Vec<String>")]
pub struct PathSet {
    /// Each keeps its `!`.
    patterns: Vec<String>,
    /// These are in the same order, and have no `!`.
    globs: GlobSet,
}

impl PathSet {
    /// For patterns of landgate's own.
    pub fn built_in(patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let patterns: Vec<String> = patterns.into_iter().map(Into::into).collect();
        patterns.try_into().expect("our own patterns are sound")
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn has_negation(&self) -> bool {
        self.patterns.iter().any(|pattern| is_negated(pattern))
    }

    pub fn contains(&self, path: &BStr) -> bool {
        self.matches(path).max().is_some_and(|last| !is_negated(&self.patterns[last]))
    }

    /// Whether the set holds all that is inside `directory`, whatever that is.
    pub fn contains_all_below(&self, directory: &BStr) -> bool {
        let mut exceptions = self.undecided(directory).iter().filter_map(|it| it.strip_prefix('!'));
        self.contains(directory) && !exceptions.any(|it| could_match_below(it, directory))
    }

    /// Whether a pattern names something inside `directory`.
    pub fn reaches_into(&self, directory: &BStr) -> bool {
        self.undecided(directory).iter().any(|it| !is_negated(it) && is_inside(it, directory))
    }

    /// Whether the set could hold something inside `directory`, whatever that holds.
    pub fn may_match_below(&self, directory: &BStr) -> bool {
        let mut additions = self.undecided(directory).iter().filter(|it| !is_negated(it));
        self.contains(directory) || additions.any(|it| could_match_below(it, directory))
    }

    /// The patterns without `!` that neither match one of `paths` nor, as for a submodule, reach into one.
    pub fn unmatched(&self, paths: impl IntoIterator<Item = impl AsRef<BStr>>) -> Vec<&str> {
        let mut left: BTreeSet<usize> = (0..self.patterns.len()).collect();
        left.retain(|&index| !is_negated(&self.patterns[index]));
        for path in paths {
            if left.is_empty() {
                break;
            }
            for index in self.matches(path.as_ref()) {
                left.remove(&index);
            }
            left.retain(|&index| !is_inside(&self.patterns[index], path.as_ref()));
        }
        left.into_iter().map(|index| self.patterns[index].as_str()).collect()
    }

    /// Lists the indexes of the patterns that match `path`, or a directory that holds it.
    fn matches(&self, path: &BStr) -> impl Iterator<Item = usize> {
        let paths = parent_directories(path).chain([path]);
        paths.flat_map(|path| self.globs.matches(OsStr::from_bytes(path)))
    }

    /// The patterns after the last that matches `directory`. Only they can set a path in it apart.
    fn undecided(&self, directory: &BStr) -> &[String] {
        let first = self.matches(directory).max().map_or(0, |last| last + 1);
        &self.patterns[first..]
    }
}

fn is_negated(pattern: &str) -> bool {
    pattern.starts_with('!')
}

fn is_inside(pattern: &str, directory: &BStr) -> bool {
    pattern.as_bytes().strip_prefix(&**directory).is_some_and(|rest| rest.starts_with(b"/"))
}

fn could_match_below(pattern: &str, directory: &BStr) -> bool {
    if is_inside(pattern, directory) {
        return true;
    }
    let Some(wildcard) = pattern.find(['*', '?', '[', '{', '\\']) else { return false };
    [&**directory, b"/"].concat().starts_with(&pattern.as_bytes()[..wildcard])
}

impl TryFrom<Vec<String>> for PathSet {
    type Error = String;

    fn try_from(written: Vec<String>) -> Result<Self, String> {
        let mut patterns = Vec::new();
        let mut globs = GlobSet::builder();
        for text in &written {
            let (sign, pattern) = text.split_at(usize::from(is_negated(text)));
            let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
            if is_negated(text) && patterns.is_empty() {
                return Err(format!("`{text}` has nothing to take out; put \"*\" before it"));
            } else if is_negated(pattern) {
                return Err(format!("`{text}`: write `\\!` for a name that starts with `!`"));
            } else if pattern.split('/').any(|part| matches!(part, "" | "." | ".." | ".git" | "~"))
            {
                return Err(format!("`{text}` must name a path inside the tree, from its root"));
            }
            globs.add(Glob::new(pattern).map_err(|error| error.to_string())?);
            patterns.push(format!("{sign}{pattern}"));
        }
        Ok(Self { patterns, globs: globs.build().map_err(|error| error.to_string())? })
    }
}

impl From<PathSet> for Vec<String> {
    fn from(set: PathSet) -> Self {
        set.patterns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(patterns: &[&str]) -> Result<PathSet, String> {
        patterns.iter().map(|pattern| pattern.to_string()).collect::<Vec<_>>().try_into()
    }

    #[test]
    fn a_directory_stands_for_its_content() {
        let set = set(&["./src/", "*.toml", "docs/**"]).unwrap();
        for path in ["src/a/b.rs", "Cargo.toml", "sub/Cargo.toml", "docs/a"] {
            assert!(set.contains(path.into()), "{path}");
        }
        for path in ["srcs/a", "sub/src/a", "Cargo.lock"] {
            assert!(!set.contains(path.into()), "{path}");
        }
        assert_eq!(set.unmatched([BStr::new("src/a")]), ["*.toml", "docs/**"]);
    }

    #[test]
    fn the_last_pattern_that_matches_decides() {
        let set = set(&["*", "!./api/", "!docs", "api/schema", "!*.md"]).unwrap();
        for path in ["web/a", "api/schema/user", "apis"] {
            assert!(set.contains(path.into()), "{path}");
        }
        for path in ["api/main", "docs/a", "web/README.md", "api/schema/README.md"] {
            assert!(!set.contains(path.into()), "{path}");
        }
        assert!(set.may_match_below("api".into()) && !set.may_match_below("docs".into()));
        assert!(!set.contains_all_below("web".into()));
        assert_eq!(set.unmatched([BStr::new("web/a")]), ["api/schema"]);
    }

    #[test]
    fn paths_outside_the_tree_are_refused() {
        for pattern in ["/etc", "../x", "a/../..", "", ".", ".git/hooks", "~/.m2", "a[", "./!a"] {
            assert!(set(&[pattern]).is_err(), "{pattern}");
            assert!(set(&["*", &format!("!{pattern}")]).is_err(), "{pattern}");
        }
        assert!(set(&["!src"]).unwrap_err().contains("nothing to take out"));
    }
}
