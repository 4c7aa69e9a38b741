//! The text that a reader of HTML or Markdown sees.

use freshet_types::interrupt::interruptible;
use html5gum::{DefaultEmitter, Token, Tokenizer};
use pulldown_cmark::{Options, Parser};

const HIDDEN: [&str; 5] = ["script", "style", "template", "title", "noscript"];
const BLOCKS: &str = "address article aside blockquote dl div figure footer form h1 h2 h3 h4 h5 h6 \
    header hr main nav ol p pre section table ul";
const LINES: [&str; 5] = ["br", "dd", "dt", "li", "tr"];

/// `start` is in lower case.
pub fn is_html(start: &str) -> bool {
    let tags =
        ["<!doctype html", "<html", "<head", "<body", "<p>", "<div", "<h1", "<meta", "<table"];
    start.starts_with('<') && tags.iter().any(|tag| start.contains(tag))
}

pub fn is_markdown(text: &str) -> bool {
    text.lines().any(|line| {
        line.starts_with("```")
            || line.starts_with('#') && line.trim_start_matches('#').starts_with(' ')
    })
}

pub fn markdown_text(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, interruptible(Parser::new_ext(markdown, options)));
    html_text(&html)
}

pub fn html_text(html: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut text, mut hidden, mut is_verbatim) = (String::new(), 0_usize, false);
    for token in interruptible(Tokenizer::new_with_emitter(html, emitter).flatten()) {
        let (name, opens) = match &token {
            Token::StartTag(tag) => (String::from_utf8_lossy(&tag.name), true),
            Token::EndTag(tag) => (String::from_utf8_lossy(&tag.name), false),
            Token::String(piece) if hidden == 0 => {
                append(&mut text, &String::from_utf8_lossy(piece), is_verbatim);
                continue;
            }
            _ => continue,
        };
        match &*name {
            name if HIDDEN.contains(&name) => {
                hidden = if opens { hidden + 1 } else { hidden.saturating_sub(1) }
            }
            name if BLOCKS.split(' ').any(|block| block == name) => {
                text.push_str("\n\n");
                is_verbatim = name == "pre" && opens;
            }
            name if opens && LINES.contains(&name) => text.push('\n'),
            "td" | "th" => append(&mut text, " ", false),
            _ => {}
        }
    }
    text
}

fn append(text: &mut String, piece: &str, is_verbatim: bool) {
    for character in piece.chars() {
        if is_verbatim || !character.is_ascii_whitespace() {
            text.push(character);
        } else if text.ends_with(|last: char| !last.is_ascii_whitespace()) {
            text.push(' ');
        }
    }
}
