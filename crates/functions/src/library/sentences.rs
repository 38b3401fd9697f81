//! `sentences`, which finds sentences and words by the rules of Java's `BreakIterator`. Those are the same
//! for every language but Thai, whose words Java looks up in a dictionary.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use datafusion_common::Result as Computed;
use regex::Regex;

use super::Invocation;
use crate::{
    Result,
    semantics::{Call, Texts, Typed, list},
    types::{STRING, array_of},
};

/// A word, a number, or a run of both. Each script of Japanese makes words of its own.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let kanji = r"\x{3005}\x{4e00}-\x{9fa5}\x{f900}-\x{fa2d}";
    let katakana = r"\x{30a1}-\x{30fa}\x{30fd}\x{30fe}";
    let hiragana = r"\x{3041}-\x{3094}\x{309d}\x{309e}";
    let kana_marks = r"\x{3099}-\x{309c}\x{30fb}\x{30fc}";
    let marks = r"[\p{Mn}\p{Me}\p{Cf}]*";
    let letters =
        format!(r"(?:[\p{{L}}\p{{Mc}}--[{kanji}{katakana}{hiragana}{kana_marks}]]{marks})+");
    let digits = format!(r"(?:\p{{N}}{marks})+");
    let word = format!(r#"{letters}(?:[\p{{Pd}}\p{{Pc}}‧"'.]{letters})*[।॥]?"#);
    let number = format!(r#"{digits}(?:["',٫.]{digits})*"#);
    let from_number = format!("{number}(?:{word}{number})*(?:{word}|[%&¢٪‰‱])?");
    let pattern = format!(
        r"{word}(?:{from_number})?|[\p{{Sc}}#.--¢]?{from_number}|[{katakana}{kana_marks}]+|[{hiragana}{kana_marks}]+|[{kanji}]+"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// The end of a sentence. If a group has matched, the next sentence starts with that group.
static END: LazyLock<Regex> = LazyLock::new(|| {
    let space = r"[\t\n\f\r\x{2028}\p{Zs}]";
    let closing = r#"\p{Pe}\p{Pf}"'"#;
    let period = format!(r"[.．][.．{closing}]*");
    let opening = format!(r#"[[^\p{{L}}\p{{N}}\p{{Cf}}{space}{closing}!?。！？.．,\x{{2029}}]"']"#);
    let pattern = format!(
        r"[!?。！？][!?。！？.．{closing}]*{space}*\x{{2029}}?|[।॥]{space}*|\x{{2029}}|{period}{space}+([\p{{L}}--\p{{Ll}}])|{period}{space}{{2,}}(\p{{L}})|{period}{space}*({opening}+\p{{L}})"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// `sentences(text, language, country)`: an array of each sentence's words.
pub(super) fn sentences(f: Invocation) -> Result<Typed> {
    let text = f.arg(0);
    f.with_arguments([text])
        .kernel(array_of(array_of(STRING)), split)
}

fn split(call: &Call) -> Computed<ArrayRef> {
    let mut words = Texts::with_capacity(call.rows);
    let mut word_counts = Vec::new();
    let mut sentence_counts = Vec::new();
    for text in call.array(0)?.as_string_view() {
        let earlier_sentences = word_counts.len();
        let mut rest = text.unwrap_or_default();
        while !rest.is_empty() {
            let (sentence, after) = rest.split_at(first_sentence_length(rest));
            rest = after;
            let mut count = 0;
            for word in WORD.find_iter(sentence) {
                if word.as_str().starts_with(char::is_alphanumeric) {
                    words.push(word.as_str());
                    count += 1;
                }
            }
            word_counts.push(Some(count));
        }
        sentence_counts.push(text.map(|_| word_counts.len() - earlier_sentences));
    }
    let words = Arc::new(words.finish(None));
    let sentences = Arc::new(list(&array_of(STRING), words, word_counts.into_iter()));
    Ok(Arc::new(list(
        &call.result,
        sentences,
        sentence_counts.into_iter(),
    )))
}

fn first_sentence_length(text: &str) -> usize {
    let Some(found) = END.captures(text) else {
        return text.len();
    };
    match found.iter().skip(1).flatten().next() {
        Some(next_start) => next_start.start(),
        None => found.get_match().end(),
    }
}
