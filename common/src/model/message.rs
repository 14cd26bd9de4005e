//! Writes the messages of the commits that `queue --land` makes.
//!
//! After a squash or a rebase, nothing in git shows that a head has landed, so a trailer records
//! it. That trailer keeps a run that follows a crash from landing a change twice.

use std::collections::HashSet;

use bstr::{BString, ByteSlice};

use super::change::Change;
use super::description::closing_references;
use super::ids::{CommitId, TreeId};
use super::trailers::{
    BATCH_TRAILER, CHANGE_TRAILER, HEAD_TRAILER, Message, RESOLVED_TRAILER, SKIP_TRAILER, has_key,
    split, values_of,
};

/// Each of these, in any case, keeps GitHub, GitLab or Gitea from running CI on a commit.
const SKIP_MARKERS: [&str; 9] = [
    "[skip ci]",
    "[skip-ci]",
    "[skip_ci]",
    "[ci skip]",
    "[ci-skip]",
    "[ci_skip]",
    "[no ci]",
    "[skip actions]",
    "[actions skip]",
];

/// git reads no trailer below this line.
const SCISSORS: &str = "# ------------------------ >8 ------------------------";

/// The facts that go into the commit messages for one change.
pub struct LandingMessage<'a> {
    pub change: &'a Change,
    /// The heads of other pull requests that land with it.
    pub carried: &'a [CommitId],
    /// The paths whose conflicts were resolved.
    pub resolved: &'a [String],
    /// The value of [`BATCH_TRAILER`], if the commit gets one.
    pub batch: Option<TreeId>,
    /// The character that the forge writes before a pull request's number.
    pub number_prefix: char,
}

/// Tells whether a forge would run no CI on a commit with this message.
pub fn skips_ci(message: &[u8]) -> bool {
    without_skip_markers(message.into()) != message
        || message.lines().any(|line| has_key(line, SKIP_TRAILER))
}

/// Tells whether the queue wrote `message` when it landed `change`, at whatever head.
pub fn is_landing_of(message: &[u8], change: &Change) -> bool {
    let mut names = values_of(message, CHANGE_TRAILER);
    names.any(|it| ['#', '!'].iter().any(|&prefix| it == name(change, prefix).as_bytes()))
}

impl LandingMessage<'_> {
    pub fn merge(&self) -> BString {
        let title = self.title().map(|title| format!(": {title}")).unwrap_or_default();
        self.compose(format!("Merge {}{title}", self.long_name()).as_bytes(), Vec::new(), true)
    }

    /// `messages` are those of the change's own commits, oldest first. A `description` takes the place of
    /// their text. It has been parsed below a subject, which is not used.
    pub fn squash(
        &self,
        messages: &[Message],
        description: Option<&Message>,
        co_authors: &[BString],
    ) -> BString {
        let texts = messages.iter().map(|it| &it.text).filter(|text| !text.is_empty());
        let all = Message { text: bstr::join("\n\n", texts).into(), trailers: Vec::new() };
        let first_line = all.text.lines().next().map(<[u8]>::trim);
        let title = self.title();
        let subject = title.as_ref().map(String::as_bytes).or(first_line);
        let description = description.map(Message::without_subject);
        let body = match description.as_ref().filter(|it| !it.text.is_empty()) {
            Some(description) => description.text.clone(),
            None if subject == first_line => all.without_subject().text,
            None => all.text.clone(),
        };
        let number = self.change.pull.map(|_| format!(" ({})", self.name())).unwrap_or_default();
        let subject = subject.map(|subject| [subject, number.as_bytes()].concat());
        let text = [&subject.unwrap_or_default()[..], b"\n\n", &body].concat();

        let written = messages.iter().chain(&description).flat_map(|it| it.trailers.clone());
        let co_authors = co_authors.iter().map(|it| [b"Co-authored-by: ", &it[..]].concat().into());
        self.compose(&text, written.chain(co_authors).collect(), true)
    }

    pub fn replayed(&self, message: Message, is_last: bool) -> BString {
        self.compose(&message.text, message.trailers, is_last)
    }

    fn name(&self) -> String {
        name(self.change, self.number_prefix)
    }

    fn long_name(&self) -> String {
        let kind = if self.change.pull.is_some() { "pull request " } else { "" };
        format!("{kind}{}", self.name())
    }

    fn title(&self) -> Option<String> {
        let title = self.change.title.as_ref()?.replace(char::is_control, " ");
        Some(title.trim().to_owned()).filter(|title| !title.is_empty())
    }

    /// Ends `text` in one block: the distinct `trailers`, and ours.
    fn compose(&self, text: &[u8], mut trailers: Vec<BString>, is_last: bool) -> BString {
        let mut seen = HashSet::new();
        trailers.retain(|trailer| seen.insert(identity(trailer)));
        let ours = |key: &str, value: String| BString::from(format!("{key}: {value}"));
        trailers.push(ours(CHANGE_TRAILER, self.name()));
        if is_last {
            for path in self.resolved {
                trailers.push(ours(RESOLVED_TRAILER, path.replace(char::is_control, " ")));
            }
            for head in self.carried.iter().chain([&self.change.head]) {
                trailers.push(ours(HEAD_TRAILER, head.to_string()));
            }
        }
        if let Some(tree) = self.batch {
            trailers.push(ours(BATCH_TRAILER, tree.to_string()));
        }
        let block = bstr::join("\n", trailers);

        // git takes the first paragraph for the subject, so there has to be one.
        let stand_in = format!("Land {}", self.long_name());
        let text = if text.trim().is_empty() { stand_in.as_bytes() } else { text.trim() };
        let closing = if is_last { self.unsaid_references(&[text, &block]) } else { String::new() };
        let paragraphs = [text, closing.as_bytes(), &block].into_iter().filter(|it| !it.is_empty());
        let mut message = BString::default();
        for line in bstr::join("\n\n", paragraphs).lines() {
            if hides_trailers(line) {
                message.push(b' ');
            }
            message.extend([line, b"\n"].concat());
        }
        without_skip_markers(message)
    }

    /// The description's closing references that `parts` lack, one to a line.
    fn unsaid_references(&self, parts: &[&[u8]]) -> String {
        let said = parts.iter().flat_map(|part| closing_references(&part.to_str_lossy()));
        let mut said: HashSet<String> = said.collect();
        let mut references = closing_references(&self.change.description);
        references.retain(|reference| said.insert(reference.clone()));
        references.join("\n")
    }
}

fn name(change: &Change, number_prefix: char) -> String {
    match change.pull {
        Some(number) => format!("{number_prefix}{number}"),
        None => change.lasting_name.clone().unwrap_or_else(|| change.id.to_string()),
    }
}

/// Two trailers are the same to git if they differ only in case and spacing.
fn identity(trailer: &[u8]) -> Vec<u8> {
    let (key, value) = split(trailer).unwrap_or((trailer, b""));
    bstr::join(" ", [key].into_iter().chain(value.fields())).to_ascii_lowercase()
}

/// Tells whether git would stop reading at `line`. An indented one does no harm.
fn hides_trailers(line: &[u8]) -> bool {
    let after_dashes = line.strip_prefix(b"---");
    line.starts_with_str(SCISSORS)
        || after_dashes.is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
}

/// Turns `[skip ci]` into `(skip ci)`, which people can still read.
fn without_skip_markers(mut message: BString) -> BString {
    let lower = message.to_ascii_lowercase();
    for marker in SKIP_MARKERS {
        for start in lower.find_iter(marker) {
            message[start] = b'(';
            message[start + marker.len() - 1] = b')';
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ChangeName, has_reserved_line};

    #[test]
    fn our_trailers_end_the_message_whatever_the_title_says() {
        let [head, carried, tree] = ["1", "2", "3"].map(|digit| digit.repeat(40));
        let mut change = ChangeName::parse("7").unwrap().at(head.parse().unwrap());
        change.title = Some("A\n\nLandgate-Head: 4".into());
        let message = LandingMessage {
            resolved: &[],
            change: &change,
            carried: &[carried.parse().unwrap()],
            batch: tree.parse().ok(),
            number_prefix: '!',
        };
        assert_eq!(
            message.merge(),
            format!(
                "Merge pull request !7: A  Landgate-Head: 4\n\nLandgate-Change: !7\n\
                 Landgate-Head: {carried}\nLandgate-Head: {head}\nLandgate-Batch: {tree}\n"
            )
        );
        assert!(is_landing_of(&message.merge(), &change));
    }

    #[test]
    fn lines_that_only_a_rewrite_could_mend_are_found() {
        for (message, skips, is_reserved) in [
            ("landgate-common: skip ci\n\nlandgate-ci is a prefix: see (skip ci)", false, false),
            ("One [Skip_CI]", true, false),
            ("One\n\n\nskip-checks:true", true, false),
            ("One\n\n landgate-other : 1\n\nMore", false, true),
            ("Landgate-Head: 1", false, true),
        ] {
            let bytes = message.as_bytes();
            assert_eq!(
                (skips_ci(bytes), has_reserved_line(bytes)),
                (skips, is_reserved),
                "{message}"
            );
        }
    }
}
