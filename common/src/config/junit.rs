//! `junit`: where a check's runner writes its results.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::path_set::PathSet;

/// Unlike in a `PathSet`, `*` stops at `/`: a file too many would be read as a result.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct JunitGlob(GlobMatcher);

impl JunitGlob {
    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }

    /// Whether a match could be at or below `path`.
    pub fn may_reach(&self, path: &Path) -> bool {
        let is_literal = |part: &&str| !part.contains(['*', '?', '[', '{', '\\']);
        let start: PathBuf = self.as_str().split('/').take_while(is_literal).collect();
        let is_in_depth = self.as_str().contains("**")
            || path.components().count() <= self.as_str().split('/').count();
        is_in_depth && (path.starts_with(&start) || start.starts_with(path))
    }
}

impl FromStr for JunitGlob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let inside_the_tree = PathSet::try_from(vec![text.to_owned()])?;
        let glob = GlobBuilder::new(&inside_the_tree.patterns()[0]).literal_separator(true).build();
        glob.map(|glob| Self(glob.compile_matcher())).map_err(|error| error.to_string())
    }
}

impl TryFrom<String> for JunitGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<JunitGlob> for String {
    fn from(glob: JunitGlob) -> Self {
        glob.as_str().to_owned()
    }
}
