//! Keeps the passwords in URLs out of messages.

/// Replaces the `user:password` of each URL in `text`.
pub fn urls(text: &str) -> String {
    let redact = |word: &str| {
        let (scheme, rest) = word.split_once("://")?;
        Some(format!("{scheme}://***@{}", rest.rsplit_once('@')?.1))
    };
    let words = text.split_inclusive(char::is_whitespace);
    words.map(|word| redact(word).unwrap_or_else(|| word.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_may_hold_slashes_and_at_signs() {
        assert_eq!(
            super::urls("to 'https://me:p/@ss@host/r' and\nhttp://host/r as a@b"),
            "to 'https://***@host/r' and\nhttp://host/r as a@b"
        );
    }
}
