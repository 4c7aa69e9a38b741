//! Rewrites what is valid in a PDF but beyond the library that extracts its text, which would
//! otherwise split words, skip lines or give up on the whole document.

use pdf_extract::content::{Content, Operation};
use pdf_extract::{Dictionary, Document, Object};

use super::pdf::entry;

/// A composite font has no more characters than this.
const MAX_CHARACTERS: usize = 1 << 16;
/// How many widths may be spelled out in one document.
const MAX_WIDTHS: usize = 1 << 20;
const KNOWN_ENCODINGS: [&[u8]; 3] = [b"MacRomanEncoding", b"MacExpertEncoding", b"WinAnsiEncoding"];
/// The flag of a font that has only the usual Latin characters.
const NONSYMBOLIC: i64 = 32;

pub fn mend(document: &mut Document) {
    let mut widths_left = MAX_WIDTHS;
    for id in document.objects.keys().copied().collect::<Vec<_>>() {
        match document.objects.get_mut(&id) {
            // The library would read an image's pixels as drawing operators.
            Some(Object::Stream(stream)) if is_named(&stream.dict, b"Subtype", b"Image") => {
                stream.set_plain_content(Vec::new());
            }
            Some(object @ (Object::Dictionary(_) | Object::Array(_))) => {
                let mut object = object.clone();
                mend_fonts(document, &mut object, &mut widths_left);
                document.objects.insert(id, object);
            }
            _ => {}
        }
    }
    for page in document.page_iter().collect::<Vec<_>>() {
        let content = document.get_page_content(page).unwrap_or_default();
        if let Some(content) = with_plain_operators(&content) {
            let stream = document.add_object(pdf_extract::Stream::new(Dictionary::new(), content));
            if let Ok(page) = document.get_dictionary_mut(page) {
                page.set("Contents", stream);
            }
        }
    }
}

fn is_named(dictionary: &Dictionary, key: &[u8], name: &[u8]) -> bool {
    dictionary.get(key).and_then(Object::as_name).is_ok_and(|found| found == name)
}

/// Spells out `'` and `"`, which go to the next line and show text. `None` if there are none.
fn with_plain_operators(content: &[u8]) -> Option<Vec<u8>> {
    memchr::memchr2(b'\'', b'"', content)?;
    let (mut operations, mut is_changed) = (Vec::new(), false);
    for mut operation in Content::decode(content).ok()?.operations {
        match operation.operator.as_str() {
            "'" | "\"" => {
                let text = operation.operands.pop()?;
                for (operator, spacing) in ["Tw", "Tc"].into_iter().zip(operation.operands) {
                    operations.push(Operation::new(operator, vec![spacing]));
                }
                operations.push(Operation::new("T*", Vec::new()));
                operations.push(Operation::new("Tj", vec![text]));
                is_changed = true;
            }
            // An inline image.
            "BI" => {}
            _ => operations.push(operation),
        }
    }
    if is_changed { Content { operations }.encode().ok() } else { None }
}

fn mend_fonts(document: &Document, object: &mut Object, widths_left: &mut usize) {
    match object {
        Object::Array(items) => {
            for item in items {
                mend_fonts(document, item, widths_left);
            }
        }
        Object::Dictionary(font) => match font.get(b"Subtype").and_then(Object::as_name) {
            Ok(b"CIDFontType0" | b"CIDFontType2") => spell_out_widths(document, font, widths_left),
            Ok(b"Type1" | b"MMType1" | b"TrueType" | b"Type3") => {
                fill_widths(document, font);
                fill_encoding(document, font);
            }
            _ => {
                for (_, value) in font.iter_mut() {
                    mend_fonts(document, value, widths_left);
                }
            }
        },
        _ => {}
    }
}

fn items<'a>(document: &'a Document, of: &'a Dictionary, key: &[u8]) -> Option<Vec<&'a Object>> {
    let array = entry(document, of, key)?.as_array().ok()?;
    array.iter().map(|item| Some(document.dereference(item).ok()?.1)).collect()
}

/// Turns each `first last width`, as Google Docs and Chrome write it, into `first [width …]`.
fn spell_out_widths(document: &Document, font: &mut Dictionary, widths_left: &mut usize) {
    if let Some(default) = entry(document, font, b"DW").and_then(|it| it.as_float().ok()) {
        font.set("DW", default.round() as i64);
    }
    let Some(given) = items(document, font, b"W") else { return };
    let (mut rest, mut spelled) = (&given[..], Vec::new());
    loop {
        let (first, count, widths);
        (first, widths, rest) = match rest {
            [Object::Integer(first), Object::Array(widths), rest @ ..] => {
                count = widths.len().min(*widths_left);
                (*first, widths[..count].to_vec(), rest)
            }
            [
                Object::Integer(first),
                Object::Integer(last),
                width @ (Object::Integer(_) | Object::Real(_)),
                rest @ ..,
            ] => {
                count = (*first..=*last).take(MAX_CHARACTERS.min(*widths_left)).count();
                (*first, vec![(*width).clone(); count], rest)
            }
            _ => break,
        };
        *widths_left -= count;
        spelled.extend([Object::Integer(first), Object::Array(widths)]);
    }
    font.set("W", spelled);
}

/// Gives every code a width, in thousandths of the font's size. LaTeX's bitmap fonts have other units.
fn fill_widths(document: &Document, font: &mut Dictionary) {
    let Some(given) = items(document, font, b"Widths") else { return };
    let Some(Ok(first)) = entry(document, font, b"FirstChar").map(Object::as_i64) else { return };
    let matrix =
        items(document, font, b"FontMatrix").filter(|_| is_named(font, b"Subtype", b"Type3"));
    let scale = matrix.and_then(|it| it.first()?.as_float().ok()).map_or(1.0, |it| it * 1000.0);
    let width = |code: i64| {
        let at = usize::try_from(code.checked_sub(first)?).ok()?;
        given.get(at)?.as_float().ok()
    };
    let widths: Vec<_> =
        (0..256).map(|code| Object::Real(width(code).unwrap_or(0.0) * scale)).collect();
    font.set("FirstChar", 0);
    font.set("LastChar", 255);
    font.set("Widths", widths);
}

/// Gives the library an encoding that it knows, to fall back on where a font's own table has gaps.
fn fill_encoding(document: &Document, font: &mut Dictionary) {
    let descriptor = entry(document, font, b"FontDescriptor").and_then(|it| it.as_dict().ok());
    let has = |key: &[u8]| descriptor.is_some_and(|it| it.has(key));
    let mut encoding = Dictionary::new();
    match entry(document, font, b"Encoding") {
        Some(Object::Name(name)) if !KNOWN_ENCODINGS.contains(&&name[..]) => {}
        Some(Object::Dictionary(own)) if is_named(own, b"BaseEncoding", b"StandardEncoding") => {
            encoding = own.clone();
            encoding.remove(b"BaseEncoding");
        }
        None if font.has(b"Widths")
            && (font.has(b"ToUnicode") || has(b"FontFile3"))
            && !has(b"FontFile")
            && !is_named(font, b"Subtype", b"TrueType") =>
        {
            let flags = descriptor.and_then(|it| it.get(b"Flags").and_then(Object::as_i64).ok());
            // A symbol that has no character becomes a space.
            if flags.is_some_and(|flags| flags & NONSYMBOLIC == 0) {
                let mut differences = vec![Object::Integer(0)];
                differences.resize(257, Object::Name(b"space".to_vec()));
                encoding.set("Differences", differences);
            }
        }
        _ => return,
    }
    font.set("Encoding", encoding);
}
