//! Reads commit messages as git does: their trailers, and their encodings.

use bstr::{BString, ByteSlice};

use super::{Commit, Scratch};
use crate::Result;
use crate::model::{CommitId, Message};

impl Scratch {
    /// Reads a commit with its author and its message in UTF-8, whatever encoding it declares.
    pub fn commit_in_utf8(&self, id: CommitId) -> Result<Commit> {
        let mut commit = self.commit(id)?;
        if !commit.declares_encoding {
            return Ok(commit);
        }
        let text = (self.git().args(["rev-list", "--no-walk", "--no-commit-header"]))
            .args(["--encoding=UTF-8", "--date=raw", "--format=%an <%ae> %ad%n%B", &id.to_string()])
            .output()?;
        let (author, message) = text.split_once_str("\n").unwrap_or((&text, b""));
        commit.author = author.into();
        commit.message = message.into();
        Ok(commit)
    }

    /// Has git say which lines of `message` are trailers.
    pub fn parse_message(&self, message: &[u8]) -> Result<Message> {
        Message::parse(message, |text: &BString| {
            // In a commit, unlike in a mailed patch, `---` does not end the message.
            self.git().args(["interpret-trailers", "--parse", "--no-divider"]).input(text).output()
        })
    }

    /// Tells whether `tip` has a commit with the message that `git revert` gives the revert of `commit`.
    pub fn has_revert(&self, tip: CommitId, commit: CommitId) -> Result<bool> {
        let git =
            self.git().args(["rev-list", "-1", &format!("--grep=This reverts commit {commit}")]);
        Ok(!git.args([format!("{commit}..{tip}")]).output()?.is_empty())
    }
}
