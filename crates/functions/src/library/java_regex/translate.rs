//! Translates patterns from the syntax of `java.util.regex.Pattern` to Rust's.
//!
//! The two look alike, but in Java `\d`, `\w`, `\s` and the ignoring of case are about ASCII alone,
//! more characters end a line, and `$` also matches before a text's last line end.

/// The characters that end a line in Java.
pub(super) const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// The class of the [`LINE_ENDS`], in Rust's syntax.
const LINE_END: &str = r"[\n\r\x{85}\x{2028}\x{2029}]";
const POSIX_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank",
    "Cntrl", "XDigit", "Space",
];
const MAX_NESTING: usize = 200;

/// What `^` and `$` must be able to match at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchors {
    /// The ends of a text that is one line, and not empty.
    OfText,
    /// The ends of lines too, which takes a look-around.
    OfLines,
}

/// A pattern in Rust's syntax.
#[derive(PartialEq)]
pub(super) struct Translation {
    pub text: String,
    /// Whether the pattern uses something that the `regex` crate lacks.
    pub backtracks: bool,
}

/// The flags that a pattern can set, as in `(?i)`.
#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    unicode_case: bool,
    unicode_classes: bool,
    multiline: bool,
    dot_all: bool,
    comments: bool,
    /// Only `\n` ends a line.
    unix_lines: bool,
}

/// What an escape or an item of a class stands for.
enum Atom {
    Character(char),
    /// A class of characters, already in Rust's syntax.
    Class(String),
}

/// Reads a Java pattern from left to right. Most of its methods take one construct, and give its
/// translation.
struct Translator<'a> {
    /// The part of the pattern that is still to be read.
    rest: &'a str,
    anchors: Anchors,
    flags: Flags,
    /// The flags outside each group that is open.
    outer_flags: Vec<Flags>,
    /// Whether the translator is between `\Q` and `\E`.
    is_quoting: bool,
    /// How many capturing groups have been opened.
    groups: u32,
    output: Translation,
}

/// Translates a Java pattern, or says why it is invalid.
pub(super) fn translate(pattern: &str, anchors: Anchors) -> Result<Translation, String> {
    let mut translator = Translator {
        rest: pattern,
        anchors,
        flags: Flags::default(),
        outer_flags: Vec::new(),
        is_quoting: false,
        groups: 0,
        output: Translation {
            text: String::new(),
            backtracks: false,
        },
    };
    while let Some(character) = translator.next_meaningful() {
        let text = translator.element(character)?;
        translator.output.text += &text;
    }
    Ok(translator.output)
}

/// A character as a literal in Rust's syntax, inside a class or outside one.
fn escaped(character: char) -> String {
    if character.is_alphanumeric() {
        character.into()
    } else {
        format!(r"\x{{{:x}}}", u32::from(character))
    }
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Result<char, String> {
        let mut characters = self.rest.chars();
        let next = characters.next().ok_or("it ends too early")?;
        self.rest = characters.as_str();
        Ok(next)
    }

    /// Takes `prefix` if it comes next, and says whether it did.
    fn take(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// The text before `end`, which is taken too.
    fn until(&mut self, end: char) -> Result<&'a str, String> {
        let (before, rest) = self
            .rest
            .split_once(end)
            .ok_or_else(|| format!("a {end} is missing"))?;
        self.rest = rest;
        Ok(before)
    }

    /// The next character that is no comment, and no mark of quoting.
    fn next_meaningful(&mut self) -> Option<char> {
        loop {
            if self.take(if self.is_quoting { r"\E" } else { r"\Q" }) {
                self.is_quoting = !self.is_quoting;
                continue;
            }
            match self.next().ok()? {
                character if self.is_quoting || !self.flags.comments => return Some(character),
                '#' => {
                    // A comment runs to the end of its line.
                    self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
                }
                character if character.is_ascii_whitespace() => {}
                character => return Some(character),
            }
        }
    }

    /// Notes that the translation needs the backtracking engine, and gives `text` back.
    fn backtracking(&mut self, text: impl Into<String>) -> String {
        self.output.backtracks = true;
        text.into()
    }

    /// Translates the construct that starts with `first`, outside a class.
    fn element(&mut self, first: char) -> Result<String, String> {
        if self.is_quoting {
            return Ok(self.literal(first));
        }
        Ok(match first {
            '\\' => self.escape()?,
            '[' => self.class(0)?,
            '(' => self.open_group()?,
            ')' => {
                self.flags = self.outer_flags.pop().ok_or("a ) closes no group")?;
                ")".into()
            }
            '|' => "|".into(),
            '*' | '+' | '?' | '{' => self.quantifier(first)?,
            '.' if self.flags.dot_all => "(?s:.)".into(),
            '.' => format!("[^{}]", self.line_end()),
            '^' if self.flags.multiline && self.anchors == Anchors::OfLines => {
                let inside_break = self.inside_line_break();
                self.backtracking(format!(
                    r"(?:(?:\A|(?<={})){inside_break}(?!\z))",
                    self.line_end()
                ))
            }
            '^' => r"\A".into(),
            '$' => self.end_anchor(self.flags.multiline),
            _ => self.literal(first),
        })
    }

    /// A literal character outside a class. Without the flag `u`, only the case of ASCII is
    /// ignored.
    fn literal(&self, character: char) -> String {
        let Flags {
            ignores_case,
            unicode_case,
            ..
        } = self.flags;
        if ignores_case && !unicode_case && !character.is_ascii() {
            return format!("(?-i:{})", escaped(character));
        }
        escaped(character)
    }

    /// What matches a character that ends a line.
    fn line_end(&self) -> &'static str {
        if self.flags.unix_lines {
            r"\n"
        } else {
            LINE_END
        }
    }

    /// What keeps an anchor from matching between `\r` and `\n`.
    fn inside_line_break(&self) -> &'static str {
        if self.flags.unix_lines {
            ""
        } else {
            r"(?!(?<=\r)\n)"
        }
    }

    /// Translates `$` or `\Z`, which match at the end of any line, or else of the last one.
    fn end_anchor(&mut self, of_any_line: bool) -> String {
        let end = self.line_end();
        let inside_break = self.inside_line_break();
        match self.anchors {
            Anchors::OfText => r"\z".into(),
            Anchors::OfLines if of_any_line => {
                self.backtracking(format!(r"(?:(?={end}|\z){inside_break})"))
            }
            Anchors::OfLines if self.flags.unix_lines => self.backtracking(r"(?=\n?\z)"),
            Anchors::OfLines => {
                self.backtracking(format!(r"(?:(?=(?:\r\n|{end})?\z){inside_break})"))
            }
        }
    }

    /// Translates the repetition that starts with `first`, and a `+` or a `?` that modifies it.
    fn quantifier(&mut self, first: char) -> Result<String, String> {
        let mut text = String::from(first);
        if first == '{' {
            let counts = self.until('}')?;
            let (min, max) = counts.split_once(',').unwrap_or((counts, ""));
            if min.parse::<u32>().is_err() || !(max.is_empty() || max.parse::<u32>().is_ok()) {
                return Err(r"a { starts no repetition; \{ is the character itself".into());
            }
            text = format!("{{{counts}}}");
        }
        if self.take("+") {
            return Ok(self.backtracking(text + "+"));
        }
        if self.take("?") {
            text.push('?');
        }
        if self.rest.starts_with(['*', '+', '?']) {
            return Err("a repetition follows another".into());
        }
        Ok(text)
    }

    /// Translates what follows a `(`, up to the group's contents.
    fn open_group(&mut self) -> Result<String, String> {
        if self.outer_flags.len() >= MAX_NESTING {
            return Err("it is nested too deep".into());
        }
        self.outer_flags.push(self.flags);

        // The look-arounds, and the atomic group.
        for kind in ["?=", "?!", "?<=", "?<!", "?>"] {
            if self.take(kind) {
                return Ok(self.backtracking(format!("({kind}")));
            }
        }
        if self.take("?<") || self.take("?P<") {
            self.groups += 1;
            return Ok(format!("(?<{}>", self.until('>')?));
        }
        if self.take("?") {
            return self.inline_flags();
        }
        self.groups += 1;
        Ok("(".into())
    }

    /// Translates the flags that follow `(?`, and the `:` or `)` that ends them.
    fn inline_flags(&mut self) -> Result<String, String> {
        let mut is_set = true;
        let end = loop {
            match self.next()? {
                end @ (':' | ')') => break end,
                '-' => is_set = false,
                'i' => self.flags.ignores_case = is_set,
                'u' => self.flags.unicode_case = is_set,
                'U' => {
                    self.flags.unicode_classes = is_set;
                    self.flags.unicode_case = is_set;
                }
                'm' => self.flags.multiline = is_set,
                's' => self.flags.dot_all = is_set,
                'x' => self.flags.comments = is_set,
                'd' => self.flags.unix_lines = is_set,
                other => return Err(format!("{other} is no flag")),
            }
        };
        if end == ')' {
            // The flags hold until the enclosing group ends.
            self.outer_flags.pop();
        }
        let case_flag = if self.flags.ignores_case { "i" } else { "-i" };
        Ok(format!("(?{case_flag}{end}"))
    }

    /// Translates what follows a backslash, outside a class.
    fn escape(&mut self) -> Result<String, String> {
        Ok(match self.next()? {
            anchor @ ('A' | 'z' | 'b' | 'B') => format!(r"(?:\{anchor})"),
            'Z' => self.end_anchor(false),
            'G' => self.backtracking(r"\G"),
            'R' => r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])".into(),
            'k' if self.take("<") => {
                let name = self.until('>')?;
                self.backtracking(format!(r"\k<{name}>"))
            }
            first @ '1'..='9' => {
                // A backreference takes more digits for as long as they name a group.
                let mut group = u32::from(first) - u32::from('0');
                while let Some(digit) = self.rest.chars().next().and_then(|next| next.to_digit(10))
                    && group * 10 + digit <= self.groups
                {
                    group = group * 10 + digit;
                    self.next()?;
                }
                self.backtracking(format!(r"(?:\{group})"))
            }
            other => match self.atom(other)? {
                Atom::Character(character) => self.literal(character),
                Atom::Class(class) => class,
            },
        })
    }

    /// The character or the class that a backslash and `first` start.
    fn atom(&mut self, first: char) -> Result<Atom, String> {
        let negation = if first.is_ascii_uppercase() { "^" } else { "" };
        let class = |members: &str| Ok(Atom::Class(format!("[{negation}{members}]")));
        let code = match first {
            'd' | 'D' | 'w' | 'W' | 's' | 'S' if self.flags.unicode_classes => {
                return Ok(Atom::Class(format!(r"\{first}")));
            }
            'd' | 'D' => return class("0-9"),
            'w' | 'W' => return class("0-9A-Za-z_"),
            's' | 'S' => return class(r"\x20\t-\r"),
            'h' | 'H' => {
                return class(
                    r"\x20\t\xa0\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}",
                );
            }
            'v' | 'V' => return class(r"\n-\r\x{85}\x{2028}\x{2029}"),
            'p' | 'P' => return class(&self.property()?),
            't' => 0x09,
            'n' => 0x0a,
            'f' => 0x0c,
            'r' => 0x0d,
            'a' => 0x07,
            'e' => 0x1b,
            'c' => u32::from(self.next()?) ^ 0x40,
            '0' => {
                // An octal code goes up to 377.
                let max_digits = if self.rest.starts_with(['0', '1', '2', '3']) {
                    3
                } else {
                    2
                };
                let digits = self
                    .rest
                    .chars()
                    .take(max_digits)
                    .take_while(|digit| digit.is_digit(8))
                    .count();
                self.number(digits, 8)?
            }
            'x' if self.take("{") => {
                u32::from_str_radix(self.until('}')?, 16).map_err(|cause| cause.to_string())?
            }
            'x' => self.number(2, 16)?,
            'u' => match self.number(4, 16)? {
                high @ 0xd800..0xdc00 if self.take(r"\u") => {
                    // The two halves of a surrogate pair.
                    let low = self.number(4, 16)?;
                    0x10000 + (((high & 0x3ff) << 10) | (low & 0x3ff))
                }
                code => code,
            },
            _ if first.is_ascii_alphanumeric() => {
                return Err(format!(r"\{first} is not supported"));
            }
            _ => first.into(),
        };
        char::from_u32(code)
            .map(Atom::Character)
            .ok_or_else(|| format!("{code:#x} is no character"))
    }

    /// Takes a number of exactly `length` digits.
    fn number(&mut self, length: usize, radix: u32) -> Result<u32, String> {
        let invalid = "an escape lacks its digits";
        let (digits, rest) = self.rest.split_at_checked(length).ok_or(invalid)?;
        self.rest = rest;
        u32::from_str_radix(digits, radix).map_err(|_| invalid.into())
    }

    /// The members of the class that follows `\p`.
    fn property(&mut self) -> Result<String, String> {
        let name = if self.take("{") {
            self.until('}')?.to_owned()
        } else {
            self.next()?.to_string()
        };
        if POSIX_CLASSES.contains(&&*name) && !self.flags.unicode_classes {
            return Ok(format!("[:{}:]", name.to_lowercase()));
        }
        Ok(match &*name {
            "javaLowerCase" => r"\p{Lowercase}".into(),
            "javaUpperCase" => r"\p{Uppercase}".into(),
            _ => format!(r"\p{{{}}}", name.trim_start_matches("Is")),
        })
    }

    /// Translates what follows a `[`, up to its `]`. The class is inside `depth` others.
    fn class(&mut self, depth: usize) -> Result<String, String> {
        if depth >= MAX_NESTING {
            return Err("it is nested too deep".into());
        }
        let mut text = String::from(if self.take("^") { "[^" } else { "[" });
        let start = text.len();
        loop {
            let first = self.next_meaningful().ok_or("a ] is missing")?;
            let atom = match first {
                _ if self.is_quoting => Atom::Character(first),
                ']' if text.len() > start => return Ok(text + "]"),
                '[' => Atom::Class(self.class(depth + 1)?),
                '&' if self.take("&") => Atom::Class("&&".into()),
                _ => self.member(first)?,
            };
            let starts_range = !self.is_quoting
                && self
                    .rest
                    .strip_prefix('-')
                    .is_some_and(|end| !end.starts_with(['[', ']']));
            match atom {
                Atom::Class(class) => text += &class,
                Atom::Character(min) if starts_range => {
                    self.next()?;
                    let first = self.next()?;
                    let Atom::Character(max) = self.member(first)? else {
                        return Err("a range ends in a class".into());
                    };
                    text += &format!("{}-{}", escaped(min), escaped(max));
                }
                Atom::Character(character) => text += &escaped(character),
            }
        }
    }

    /// The member of a class that starts with `first`, which may be an escape.
    fn member(&mut self, first: char) -> Result<Atom, String> {
        if first != '\\' {
            return Ok(Atom::Character(first));
        }
        let escaped = self.next()?;
        self.atom(escaped)
    }
}
