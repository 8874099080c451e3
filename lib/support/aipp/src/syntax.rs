//! The part of protobuf's text format that AIPP files use: `aipp_op { key: value ... }` blocks.

use anyhow::{Result, bail, ensure};

const BLOCK_NAME: &str = "aipp_op";

/// One `key: value`. The key is in lower case, and a quoted value has lost its quotes.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: String,
    pub value: String,
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    Quoted(&'a str),
    Mark(char),
    End,
}

impl Token<'_> {
    fn describe(self) -> String {
        match self {
            Self::Word(text) | Self::Quoted(text) => {
                format!("{:?}", text.chars().take(40).collect::<String>())
            }
            Self::Mark(mark) => format!("`{mark}`"),
            Self::End => "the end of the file".to_owned(),
        }
    }
}

/// Chinese input methods type these in place of ASCII.
fn plain_form(letter: char) -> Option<(char, char)> {
    let plain = match letter {
        '！'..='～' => char::from_u32(letter as u32 - '！' as u32 + '!' as u32)?,
        '“' | '”' => '"',
        '。' => '.',
        _ => return None,
    };
    Some((letter, plain))
}

struct Lexer<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Lexer<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        self.line += taken.matches('\n').count();
        taken
    }

    fn take_until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(ends).unwrap_or(self.rest.len()))
    }

    fn next(&mut self) -> Result<Token<'a>> {
        loop {
            self.take_until(|letter| !letter.is_whitespace());
            match self.rest.chars().next() {
                None => return Ok(Token::End),
                Some('#') => self.take_until(|letter| letter == '\n'),
                Some(mark @ ('{' | '}' | ':' | ',' | ';')) => {
                    self.take(1);
                    return Ok(Token::Mark(mark));
                }
                Some(quote @ ('"' | '\'')) => {
                    self.take(1);
                    let text = self.take_until(|letter| letter == quote || letter == '\n');
                    ensure!(self.rest.starts_with(quote), "line {}: a quote is not closed", self.line);
                    self.take(1);
                    return Ok(Token::Quoted(text));
                }
                Some(_) => {
                    let ends = |letter: char| letter.is_whitespace() || "{}:,;#\"'".contains(letter);
                    let word = self.take_until(ends);
                    if let Some((wide, plain)) = word.chars().find_map(plain_form) {
                        bail!(
                            "line {}: `{wide}` is a full-width character\n  help: type `{plain}` instead",
                            self.line
                        );
                    }
                    return Ok(Token::Word(word));
                }
            };
        }
    }

    fn entries(&mut self, opened_at: usize) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        loop {
            let key = match self.next()? {
                Token::Mark('}') => return Ok(entries),
                Token::Mark(',' | ';') if !entries.is_empty() => continue,
                Token::Word(key) => key.to_lowercase(),
                Token::End => bail!("line {opened_at}: this block is not closed\n  help: end it with `}}`"),
                other => bail!("line {}: expected a key, not {}", self.line, other.describe()),
            };
            let line = self.line;
            ensure!(
                self.next()? == Token::Mark(':'),
                "line {line}: {key} has no colon\n  help: write `{key}: value`"
            );
            let (Token::Word(value) | Token::Quoted(value)) = self.next()? else {
                bail!("line {line}: {key} has no value");
            };
            ensure!(!self.rest.trim_start().starts_with(':'), "line {line}: {key} has no value");
            entries.push(Entry { key, value: value.to_owned(), line });
        }
    }
}

/// Each block's first line and entries.
pub(crate) fn blocks(text: &str) -> Result<Vec<(usize, Vec<Entry>)>> {
    let mut lexer = Lexer { rest: text, line: 1 };
    let mut blocks = Vec::new();
    loop {
        match lexer.next()? {
            Token::End if blocks.is_empty() => bail!("there is no {BLOCK_NAME} block"),
            Token::End => return Ok(blocks),
            Token::Mark(',' | ';') if !blocks.is_empty() => continue,
            Token::Word(name) if name.eq_ignore_ascii_case(BLOCK_NAME) => {}
            other => bail!("line {}: expected `{BLOCK_NAME} {{`, not {}", lexer.line, other.describe()),
        }
        let line = lexer.line;
        let mut opening = lexer.next()?;
        if opening == Token::Mark(':') {
            opening = lexer.next()?;
        }
        ensure!(opening == Token::Mark('{'), "line {line}: expected `{{` after {BLOCK_NAME}");
        blocks.push((line, lexer.entries(line)?));
    }
}
