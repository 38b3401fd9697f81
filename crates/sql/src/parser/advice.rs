//! Advice for a statement that cannot be parsed: the way round a feature of Spark's that fatwood lacks,
//! or the punctuation that seems to be missing.

use sqlparser::{
    keywords::RESERVED_FOR_COLUMN_ALIAS,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan},
};

/// How the message for a lacking feature starts.
pub(super) const NOT_SUPPORTED: &str = "not supported: ";

/// Something that Spark's grammar has, and ours has not.
struct Feature {
    /// The first words of the statements that may have it as a clause. Empty if it is a statement itself.
    within: &'static [&'static str],
    /// The words by which it is known, in each of its forms.
    phrases: &'static [&'static str],
    advice: &'static str,
}

const fn statement(phrases: &'static [&'static str], advice: &'static str) -> Feature {
    Feature {
        within: &[],
        phrases,
        advice,
    }
}

const fn clause(
    within: &'static [&'static str],
    phrases: &'static [&'static str],
    advice: &'static str,
) -> Feature {
    Feature {
        within,
        phrases,
        advice,
    }
}

const NO_JVM: &str = "there is no JVM, so write the function in SQL with CREATE FUNCTION … RETURN, \
                      or in Rust with Session::register_function";

const LACKING: &[Feature] = &[
    statement(&["add jar", "list jar", "list jars"], NO_JVM),
    statement(
        &[
            "add file",
            "add files",
            "add archive",
            "list file",
            "list files",
            "list archive",
        ],
        "leave it out, and name the file by a path that every executor can read",
    ),
    statement(&["load data"], "write INSERT INTO t SELECT * FROM 'path'"),
    statement(
        &[
            "begin transaction",
            "start transaction",
            "commit",
            "rollback",
        ],
        "leave it out, since each statement is all or nothing by itself",
    ),
    statement(
        &[
            "begin",
            "if",
            "while",
            "for",
            "loop",
            "repeat",
            "call",
            "create procedure",
        ],
        "there is no SQL scripting, so put the statements one after another with DECLARE and \
         SET VAR for their values, and leave branches and loops to the program that calls \
         fatwood",
    ),
    statement(
        &["grant", "revoke"],
        "set the permissions of the warehouse's folder",
    ),
    statement(
        &["create materialized view"],
        "keep the rows with CREATE OR REPLACE TABLE … AS, or for one session with CACHE TABLE",
    ),
    statement(
        &["create index", "drop index"],
        "leave it out, and use PARTITIONED BY or sorted Parquet for queries to skip rows",
    ),
    statement(&["reset"], "give the setting its default with SET"),
    statement(
        &["restore"],
        "write INSERT OVERWRITE t SELECT * FROM t VERSION AS OF n",
    ),
    statement(
        &["describe detail", "desc detail"],
        "write DESCRIBE EXTENDED",
    ),
    statement(
        &["convert to delta"],
        "write CREATE TABLE delta.`new path` AS SELECT * FROM 'old path'",
    ),
    statement(
        &["refresh function"],
        "leave it out, since each statement reads the catalog anew",
    ),
    statement(&["cache select"], "write CACHE TABLE name AS SELECT …"),
    statement(
        &[
            "insert overwrite directory",
            "insert overwrite local directory",
        ],
        "write COPY (query) TO 'path/' (FORMAT parquet, OVERWRITE)",
    ),
    clause(
        &["create"],
        &["cluster by", "skewed by"],
        "leave it out, since it changes no answer",
    ),
    clause(
        &["create"],
        &["row format", "stored by"],
        "name the format, as in USING csv OPTIONS (delimiter ';')",
    ),
    clause(
        &["truncate"],
        &["partition"],
        "overwrite that partition with no rows, as in INSERT OVERWRITE t PARTITION (…) SELECT … LIMIT 0",
    ),
    clause(
        &["cache"],
        &["options"],
        "leave it out, since a cached table is kept in memory and spills by itself",
    ),
];

/// Adds advice to `error`, which `parser` has met in the statement whose tokens begin at `start`.
pub(super) fn add(error: ParserError, parser: &Parser, start: usize) -> ParserError {
    let ParserError::ParserError(message) = &error else {
        return error;
    };
    let tokens: Vec<&TokenWithSpan> = (start..)
        .map(|index| parser.token_at(index))
        .take_while(|token| !matches!(token.token, Token::SemiColon | Token::EOF))
        .filter(|token| !matches!(token.token, Token::Whitespace(_)))
        .collect();
    let is_named = |token: &&TokenWithSpan| {
        token.span.start.line > 0 && message.ends_with(&token.span.start.to_string())
    };
    let fault = tokens.iter().position(is_named).unwrap_or(tokens.len());

    if let Some(lacking) = lacking_feature(&tokens, fault) {
        return ParserError::ParserError(lacking);
    }
    match missing_punctuation(message, &tokens, fault) {
        Some(advice) => ParserError::ParserError(format!("{message}; {advice}")),
        None => error,
    }
}

/// The message for a lacking feature whose words reach up to the token at `fault`.
fn lacking_feature(tokens: &[&TokenWithSpan], fault: usize) -> Option<String> {
    let message = |name: &str, start: usize, advice: &str| {
        let place = tokens[start].span.start;
        format!(
            "{NOT_SUPPORTED}{name} at line {}, column {}; {advice}",
            place.line, place.column
        )
    };
    for feature in LACKING {
        for phrase in feature.phrases {
            let nearest = fault.saturating_sub(phrase.split(' ').count());
            let start = if feature.within.is_empty() {
                (nearest == 0 && starts_with(tokens, phrase)).then_some(0)
            } else if feature
                .within
                .iter()
                .any(|first| starts_with(tokens, first))
            {
                (nearest + 1..=fault).find(|&start| starts_with(&tokens[start..], phrase))
            } else {
                None
            };
            if let Some(start) = start {
                return Some(message(&phrase.to_uppercase(), start, feature.advice));
            }
        }
    }
    None
}

/// Advice for a statement that goes on at `fault`, where it or a parenthesis should have ended.
fn missing_punctuation(message: &str, tokens: &[&TokenWithSpan], fault: usize) -> Option<String> {
    const STATEMENTS: [&str; 6] = ["create", "insert", "drop", "select", "set", "with"];
    if !message.starts_with("Expected: the end of the statement")
        && !message.starts_with("Expected: )")
    {
        return None;
    }

    // In `a f(x)` and `a t.b`, the second word has been taken for an alias.
    let before = fault.checked_sub(1)?;
    let start = match tokens.get(fault)?.token {
        Token::LParen | Token::Period => before,
        _ if starts_with(&tokens[fault..], "as") => before,
        _ => fault,
    };
    let token = tokens[start];
    let Token::Word(word) = &token.token else {
        return None;
    };
    if STATEMENTS
        .iter()
        .any(|first| starts_with(&tokens[start..], first))
    {
        return Some(format!("a semicolon may be missing before {word}"));
    }
    let is_clause = RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword);
    let starts_line = start > 0 && tokens[start - 1].span.end.line < token.span.start.line;
    (!is_clause && (starts_line || start == before))
        .then(|| format!("a comma may be missing before {word}"))
}

/// Whether `tokens` start with these words, in any case and without quotes.
fn starts_with(tokens: &[&TokenWithSpan], words: &str) -> bool {
    words.split(' ').enumerate().all(|(position, wanted)| {
        matches!(
            tokens.get(position).map(|token| &token.token),
            Some(Token::Word(word)) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted)
        )
    })
}

/// The way round a function of Spark's that fatwood lacks.
pub(crate) fn for_function(name: &str) -> Option<&'static str> {
    matches!(name, "reflect" | "try_reflect" | "java_method").then_some(NO_JVM)
}
