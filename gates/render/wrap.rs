//! Wraps prose to a terminal. What goes to a file or a pipe keeps its lines whole, for `grep`.

use std::os::fd::AsFd;

use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

/// With less room than this beside a label, further lines start below it.
const NARROWEST: usize = 30;
const SHORT_INDENT: usize = 4;

#[derive(Clone, Copy)]
pub struct Width(Option<usize>);

impl Width {
    pub const ENDLESS: Self = Self(None);

    pub fn of(stream: impl AsFd) -> Self {
        Self(terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into()))
    }

    /// `text` starts at `column`, and so do its further lines. A word that is too long stays whole.
    pub fn wrap(self, text: &str, column: usize) -> String {
        let Some(width) = self.0 else { return text.to_owned() };
        let hang = if column + NARROWEST <= width { column } else { SHORT_INDENT };
        let (first, further) = (" ".repeat(column), " ".repeat(hang));
        let options = Options::new(width)
            .initial_indent(&first)
            .subsequent_indent(&further)
            .word_separator(WordSeparator::Custom(words))
            .word_splitter(WordSplitter::NoHyphenation)
            .break_words(false);
        // With nothing after it, the first indent is left out.
        textwrap::wrap(text, options).join("\n").get(column..).unwrap_or_default().to_owned()
    }
}

/// A command between backticks is one word.
fn words(text: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let (mut is_code, mut ticks_left) = (false, text.matches('`').count());
    let ends_word = move |character| {
        if character == '`' {
            ticks_left -= 1;
            is_code = !is_code && ticks_left > 0;
        }
        character == ' ' && !is_code
    };
    Box::new(text.split_inclusive(ends_word).map(Word::from))
}
