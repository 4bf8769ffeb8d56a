//! Text and numbers as people read them.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A traced program's bytes as a string. It may still hold control characters; see [`printable`].
pub(crate) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A recorded path.
#[doc(hidden)]
pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// What follows a path's last slash.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Escapes whatever a terminal would obey instead of showing: control characters, line breaks and
/// changes of writing direction.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_obeyed =
        |letter: char| letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_obeyed) {
        return text.into();
    }
    let shown = |letter: char| if is_obeyed(letter) { letter.escape_default().to_string() } else { letter.into() };
    text.chars().map(shown).collect::<String>().into()
}

/// The first `letters` of a text, and `...` if there were more.
pub(crate) fn cut_to(letters: usize, text: &str) -> String {
    text.char_indices().nth(letters).map_or_else(|| text.into(), |(end, _)| format!("{}...", &text[..end]))
}

/// A word as it must be typed in a shell.
#[doc(hidden)]
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-+=/.,:@%".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// A command as it must be typed in a shell.
pub(crate) fn shell_line(words: &[String]) -> String {
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

/// Lower-case hexadecimal, as build ids are written.
pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `1234567` as `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 byte`, `2,000 bytes`.
#[doc(hidden)]
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with(['s', 'h']) => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(number))
}

/// `512 B`, `8.00 MiB`.
#[doc(hidden)]
pub fn size(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_nothing_to_obey() {
        assert_eq!(printable("é\x1b[2J\r\n\u{9b}\u{202e}"), r"é\u{1b}[2J\r\n\u{9b}\u{202e}");
    }

    #[test]
    fn a_shell_gets_nothing_to_expand() {
        assert_eq!(shell_line(&["./a".into(), "it's $(x)".into(), String::new()]), r"./a 'it'\''s $(x)' ''");
    }
}
