//! Removes secrets from URLs and command lines before they are shown or stored.

use bstr::ByteSlice;

/// Replaces the `user:password` of each URL in `text`.
pub fn urls(text: &str) -> String {
    let redact = |word: &str| {
        let (scheme, rest) = word.split_once("://")?;
        Some(format!("{scheme}://***@{}", rest.rsplit_once('@')?.1))
    };
    let words = text.split_inclusive(char::is_whitespace);
    words.map(|word| redact(word).unwrap_or_else(|| word.to_owned())).collect()
}

/// Returns the `user:password` of an address.
pub fn login_in(address: &[u8]) -> Option<&[u8]> {
    let (before_host, _) = address.rsplit_once_str("@")?;
    before_host.rsplit_str("://").next()
}

/// Returns the password in a URL. GitHub also takes a token in place of the user's name.
pub fn password_in(url: &str) -> Option<&str> {
    const SHORTEST_TOKEN: usize = 20;
    let login = login_in(url.split_once("://")?.1.as_bytes())?.to_str().ok()?;
    match login.split_once(':') {
        Some((user, "" | "x-oauth-basic")) => Some(user),
        Some((_, password)) => Some(password),
        None if login.len() >= SHORTEST_TOKEN => Some(login),
        None => None,
    }
}

const MAX_ARGUMENTS: usize = 120;
const MAX_ARGUMENT_CHARS: usize = 200;
const ELLIPSIS: &str = "…";
/// The command that prints a token may be a mere `echo` of it, and that for events may hold a webhook's address.
const FLAGS_WITH_SECRETS: [&str; 2] = ["--token-command", "--on-event"];

/// A command line in a form that is safe to store.
#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    pub command: String,
    arguments: Vec<String>,
}

impl CommandLine {
    /// Only the program of a `-- COMMAND` is kept, since any of its arguments may be a secret.
    pub fn new(command: &str, words: &[String]) -> Self {
        let through_program = words.iter().position(|word| word == "--").map(|dashes| dashes + 2);
        let kept = through_program.unwrap_or(usize::MAX).min(MAX_ARGUMENTS);
        let mut arguments: Vec<String> = (words.iter().zip(1..).take(kept))
            .map(|(word, count)| match word.split_once(['=', ' ']) {
                // A whole shell command was given in place of the program's name.
                Some((start, _)) if Some(count) == through_program => {
                    without_credentials(start) + ELLIPSIS
                }
                _ => without_credentials(word),
            })
            .map(|word| word.chars().take(MAX_ARGUMENT_CHARS).collect())
            .collect();
        for (index, argument) in arguments.iter_mut().enumerate() {
            for flag in FLAGS_WITH_SECRETS {
                if words[index].starts_with(&format!("{flag}=")) {
                    *argument = format!("{flag}={ELLIPSIS}");
                } else if index > 0 && words[index - 1] == flag {
                    *argument = ELLIPSIS.to_owned();
                }
            }
        }
        if words.len() > kept {
            arguments.push(ELLIPSIS.to_owned());
        }
        Self { command: command.to_owned(), arguments }
    }

    pub fn arguments(&self) -> &[String] {
        &self.arguments
    }
}

/// Removes a URL's login, and its query, which may hold a token too.
fn without_credentials(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let (login, rest) = rest.rsplit_once('@').map_or(("", rest), |(_, rest)| ("***@", rest));
    format!("{scheme}://{login}{}", rest.split('?').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn a_password_may_hold_slashes_and_at_signs() {
        assert_eq!(
            urls("to 'https://me:p/@ss@host/r' and\nhttp://host/r as a@b"),
            "to 'https://***@host/r' and\nhttp://host/r as a@b"
        );
    }

    #[test]
    fn what_may_be_secret_is_left_out() {
        for (words, kept) in [
            (&["12", "--", "make"][..], "12 -- make"),
            (&["--", "curl", "-H", "secret"], "-- curl …"),
            (&["--", "KEY=secret", "make"], "-- KEY… …"),
            (&["--token-command", "echo secret", "12"], "--token-command … 12"),
            (&["--on-event", "curl https://chat.example/secret"], "--on-event …"),
            (&["--token-command=echo secret"], "--token-command=…"),
            (&["--", "login secret"], "-- login…"),
            (&["--base=https://me:se cr@et@host/r?token=secret"], "--base=https://***@host/r"),
        ] {
            let words: Vec<String> = words.iter().map(ToString::to_string).collect();
            assert_eq!(CommandLine::new("", &words).arguments().join(" "), kept);
        }
    }
}
