//! Splits PTX into words, strings and single marks. An opcode is one word, and each directive is its own.

#[derive(Clone)]
pub struct Lexer<'a> {
    rest: &'a str,
    end: usize,
}

impl<'a> Lexer<'a> {
    /// Reads `text` from an offset on.
    pub fn new(text: &'a str, from: usize) -> Self {
        Self { rest: text.get(from..).unwrap_or_default(), end: text.len() }
    }

    /// The offset of the next token.
    pub fn position(&mut self) -> usize {
        self.skip_blanks();
        self.end.saturating_sub(self.rest.len())
    }

    pub fn peek(&self) -> Option<&'a str> {
        self.clone().next()
    }

    pub fn accept(&mut self, token: &str) -> bool {
        let is_next = self.peek() == Some(token);
        if is_next {
            self.next();
        }
        is_next
    }

    /// For the directives that end without a semicolon.
    pub fn rest_of_line(&mut self) -> Lexer<'a> {
        Lexer::new(self.take(self.rest.find('\n').unwrap_or(self.rest.len())), 0)
    }

    /// The tokens before the next `end`, which is dropped.
    pub fn until(&mut self, end: &str) -> Option<Vec<&'a str>> {
        let mut tokens = Vec::new();
        loop {
            match self.next()? {
                token if token == end => return Some(tokens),
                token => tokens.push(token),
            }
        }
    }

    /// Goes past the brace that closes one just read, much faster than token by token.
    pub fn skip_block(&mut self) -> Option<()> {
        let mut depth = 1_usize;
        while depth > 0 {
            self.take(self.rest.bytes().position(|byte| matches!(byte, b'{' | b'}' | b'/' | b'"'))?);
            match self.next()? {
                "{" => depth = depth.checked_add(1)?,
                "}" => depth = depth.checked_sub(1)?,
                _ => {}
            }
        }
        Some(())
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(length).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_ascii_start();
            let (comment, end) = match (self.rest.strip_prefix("//"), self.rest.strip_prefix("/*")) {
                (Some(comment), _) => (comment, "\n"),
                (_, Some(comment)) => (comment, "*/"),
                _ => return,
            };
            self.rest = comment.split_once(end).map_or("", |(_, rest)| rest);
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.skip_blanks();
        let first = self.rest.chars().next()?;
        let mut tail = self.rest.as_bytes().get(first.len_utf8()..)?;
        if first == '"' {
            loop {
                tail = match tail {
                    [b'"', rest @ ..] => break tail = rest,
                    [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
                    [] => break,
                };
            }
        } else if first.is_ascii_alphanumeric() || matches!(first, '_' | '$' | '%' | '.') {
            loop {
                tail = match tail {
                    [b'.', rest @ ..] if first != '.' => rest,
                    [b':', b':', rest @ ..] => rest,
                    [byte, rest @ ..] if byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$') => rest,
                    _ => break,
                };
            }
        }
        Some(self.take(self.rest.len().saturating_sub(tail.len())))
    }
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_alphabetic() || matches!(first, '_' | '$' | '%'))
}

/// An integer without a sign. One of 64 bits wraps, as it does in PTX.
pub fn number(token: &str) -> Option<i64> {
    let token = token.strip_suffix('U').unwrap_or(token);
    let (digits, radix) = match token.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ if token.starts_with('0') => (token, 8),
        _ => (token, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(|number| number as i64)
}
