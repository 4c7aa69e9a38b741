//! Cuts a text into chunks. None spans two paragraphs, so an edit changes only the chunks of its
//! own. A paragraph that is too long is cut after a sentence, or failing that after a word.

use std::ops::Range;

use freshet_types::interrupt::{self, interruptible};
use unicode_segmentation::UnicodeSegmentation;

pub const DEFAULT_WORDS: i64 = 120;
/// A longer run of letters counts as several words, so that a chunk's bytes are bounded too.
const MAX_WORD_BYTES: usize = 40;

/// A word, with the punctuation that clings to it.
struct Word {
    span: Range<usize>,
    ends_sentence: bool,
}

/// Chunks have at most `size` words, and repeat the last `overlap` of the one before.
pub fn split(text: &str, size: usize, overlap: usize) -> Vec<Range<usize>> {
    let mut chunks = Vec::new();
    for paragraph in paragraphs(text) {
        let words = words(&text[paragraph.clone()]);
        let mut first = 0;
        while first < words.len() {
            interrupt::check();
            let mut end = words.len().min(first + size);
            if end < words.len() {
                let least = first + overlap.max(size / 4);
                end = (least..end).rfind(|at| words[*at].ends_sentence).map_or(end, |at| at + 1);
            }
            chunks.push(
                paragraph.start + words[first].span.start
                    ..paragraph.start + words[end - 1].span.end,
            );
            first = if end < words.len() { end - overlap } else { end };
        }
    }
    chunks
}

fn paragraphs(text: &str) -> Vec<Range<usize>> {
    let (mut paragraphs, mut at) = (Vec::<Range<usize>>::new(), 0);
    for line in interruptible(text.split_inclusive('\n')) {
        match paragraphs.last_mut() {
            _ if line.trim().is_empty() => {}
            Some(last) if last.end == at => last.end += line.len(),
            _ => paragraphs.push(at..at + line.len()),
        }
        at += line.len();
    }
    paragraphs
}

fn words(paragraph: &str) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    let mut has_letters = false;
    for (mut at, mut piece) in interruptible(paragraph.split_word_bound_indices()) {
        while !piece.trim().is_empty() {
            interrupt::check();
            let (part, rest) = piece.split_at(piece.floor_char_boundary(MAX_WORD_BYTES));
            let is_letters = part.contains(char::is_alphanumeric);
            let clings = |last: &&mut Word| {
                last.span.end == at
                    && last.span.len() < MAX_WORD_BYTES
                    && !(is_letters && has_letters)
            };
            let word = match words.last_mut().filter(clings) {
                Some(last) => last,
                None => {
                    has_letters = false;
                    words.push_mut(Word { span: at..at, ends_sentence: false })
                }
            };
            has_letters |= is_letters;
            word.span.end += part.len();
            word.ends_sentence |= has_letters && part.ends_with(['.', '!', '?', '。', '！', '？']);
            (at, piece) = (at + part.len(), rest);
        }
    }
    words
}
