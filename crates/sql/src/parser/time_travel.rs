//! `VERSION AS OF` and `TIMESTAMP AS OF` after a table's name, in all of Spark's spellings.

use sqlparser::{
    keywords::Keyword,
    tokenizer::{Token, TokenWithSpan},
};

/// Respells each clause as the parser has it. That takes only a number as a version, and any expression
/// after `FOR SYSTEM_TIME AS OF`. So the latter stands for a version here, which may be a tag's name.
pub(super) fn with_known_time_travel(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let is_at = |position: usize, wanted: &str| match tokens.get(position).map(|next| &next.token) {
        Some(Token::Word(word)) => {
            word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted)
        }
        _ => false,
    };
    let clause_at = |position: usize| -> Option<&[&str]> {
        let is_any = |words: [&str; 2]| words.iter().any(|word| is_at(position, word));
        if !is_at(position + 1, "as") || !is_at(position + 2, "of") {
            None
        } else if is_any(["version", "system_version"]) {
            Some(&["FOR", "SYSTEM_TIME"])
        } else {
            is_any(["timestamp", "system_time"]).then_some(&["TIMESTAMP"])
        }
    };

    let mut respelled = Vec::with_capacity(tokens.len());
    for (position, next) in tokens.iter().enumerate() {
        if let Some(words) = clause_at(position) {
            let keyword = |word: &&str| TokenWithSpan::new(Token::make_keyword(word), next.span);
            respelled.extend(words.iter().map(keyword));
        } else if !is_at(position, "for") || clause_at(position + 1).is_none() {
            let mut next = next.clone();
            // After a table, the parser would take these aliases for another system's clauses.
            if let Token::Word(word) = &mut next.token
                && matches!(
                    word.keyword,
                    Keyword::AT | Keyword::BEFORE | Keyword::CHANGES
                )
                && !is_at(position + 1, "time")
            {
                word.keyword = Keyword::NoKeyword;
            }
            respelled.push(next);
        }
    }
    respelled
}
