//! The `key=pattern` conditions of a rule, as they are read and written.

use wildmatch::WildMatch;

use crate::report::kinds::KINDS;
use crate::symbols::respelled;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Key {
    Kind,
    Call,
    Kernel,
    Variable,
    Site,
    Allocated,
    Function,
    Module,
    File,
}

impl Key {
    pub const ALL: [Self; 9] = [
        Self::Kind,
        Self::Call,
        Self::Kernel,
        Self::Variable,
        Self::Site,
        Self::Allocated,
        Self::Function,
        Self::Module,
        Self::File,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Kind => "kind",
            Self::Call => "call",
            Self::Kernel => "kernel",
            Self::Variable => "variable",
            Self::Site => "site",
            Self::Allocated => "allocated",
            Self::Function => "function",
            Self::Module => "module",
            Self::File => "file",
        }
    }

    /// Whether it is about any one frame, and not about the finding.
    pub fn is_of_frame(self) -> bool {
        matches!(self, Self::Function | Self::Module | Self::File)
    }

    /// A condition as it stands in a file.
    pub fn written(self, pattern: &str) -> String {
        let pattern = pattern.replace(|letter: char| letter.is_control() || "\"'".contains(letter), "?");
        let quote = if pattern.contains(char::is_whitespace) { "\"" } else { "" };
        format!("{}={quote}{pattern}{quote}", self.name())
    }
}

#[derive(Debug)]
pub(super) struct Condition {
    pub key: Key,
    /// As it was written and, if an earlier release spelled that name in another way, as it is spelled today.
    pub patterns: Vec<WildMatch>,
}

impl Condition {
    fn new(key: Key, pattern: &str) -> Self {
        let mut spellings = match key {
            Key::Kind => vec![pattern.to_lowercase()],
            Key::Kernel | Key::Site | Key::Function => vec![pattern.into(), respelled(pattern)],
            _ => vec![pattern.into()],
        };
        spellings.dedup();
        Self { key, patterns: spellings.iter().map(|spelling| WildMatch::new(spelling)).collect() }
    }

    pub fn matches(&self, text: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(text))
    }
}

/// A line's conditions. A comment or an empty line has none.
pub(super) fn parse_all(mut rest: &str) -> Result<Vec<Condition>, String> {
    let mut conditions = Vec::<Condition>::new();
    while !rest.is_empty() && !rest.starts_with('#') {
        let (condition, after) = parse(rest)?;
        if conditions.iter().any(|known| known.key == condition.key) {
            return Err(format!("`{}` is given twice; write one rule on each line", condition.key.name()));
        }
        conditions.push(condition);
        rest = after.trim_start();
    }
    Ok(conditions)
}

/// The first condition, and what follows it.
fn parse(text: &str) -> Result<(Condition, &str), String> {
    let Some((name, after)) = text.split_once('=') else {
        let expected = "expected key=pattern, such as kind=overflow";
        return Err(format!("{expected}, and found `{text}`; quote a pattern that has spaces"));
    };
    let (name, after) = (name.trim_end(), after.trim_start());
    let Some(key) = Key::ALL.into_iter().find(|key| key.name().eq_ignore_ascii_case(name)) else {
        return Err(format!("unknown key `{name}`; the keys are {}", Key::ALL.map(Key::name).join(", ")));
    };
    let (pattern, after) = match after.chars().next() {
        Some(quote @ ('"' | '\'')) => after[1..].split_once(quote).ok_or("a quote is not closed")?,
        Some('“' | '‘' | '„') => return Err("the quotes are typographic; use plain \" or '".into()),
        _ => after.split_once(char::is_whitespace).unwrap_or((after, "")),
    };
    let is_next_condition = pattern.split_once('=').is_some_and(|(next, _)| Key::ALL.map(Key::name).contains(&next));
    if pattern.is_empty() || is_next_condition {
        return Err(format!("`{name}` has no pattern; * matches anything"));
    }
    let condition = Condition::new(key, pattern);
    if key == Key::Kind && !KINDS.iter().any(|kind| condition.matches(kind.name)) {
        return Err(format!("unknown kind `{pattern}`; the kinds are {}", KINDS.map(|kind| kind.name).join(", ")));
    }
    Ok((condition, after))
}
