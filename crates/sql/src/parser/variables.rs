//! `${name}` in a script, as `spark-sql` has it.
//!
//! Only the script's own text is searched, and only once. Inside quotes a value is escaped, so that
//! it stays text. Outside them it becomes SQL, but may neither end the statement nor hide any of
//! it.

use std::collections::{BTreeMap, HashSet};

use fatwood_functions::error::suggest;

use super::{
    Quotes,
    pieces::{Kind, Piece, pieces},
    tokens::unescape,
};
use crate::{Error, Result};

/// The prefix by which `SET` names a variable beyond doubt.
pub(crate) const HIVEVAR: &str = "hivevar:";
/// The other prefixes that a variable's name may have. Spark keeps all of these in one place.
const OTHER_PREFIXES: [&str; 3] = ["hiveconf:", "sparkconf:", "spark:"];
const MAX_SUBSTITUTED_BYTES: usize = 64 << 20;

/// Variables by their names, which keep their case.
pub(crate) type Variables = BTreeMap<String, Variable>;

/// The text that replaces `${name}`.
#[derive(Clone)]
pub(crate) struct Variable {
    pub value: String,
    /// Whether the value comes from `SET`, so that any quotes around it are SQL's.
    pub is_sql: bool,
}

/// Says whether `SET` with a key defines a variable, or else changes a setting. Its arguments are
/// the key, and whether the script refers to it.
pub(crate) type IsVariable<'a> = dyn Fn(&str, bool) -> Result<bool> + 'a;

/// The state of one pass over a script.
struct Substitution {
    variables: Variables,
    quotes: Quotes,
    /// The total size of the values that have been put in.
    substituted_bytes: usize,
}

/// `script` with its variables replaced. Each `SET` of a variable becomes
/// `SET hivevar:'name' = 'value'`.
pub(crate) fn substitute(
    script: &str,
    quotes: Quotes,
    variables: &Variables,
    is_variable: &IsVariable,
) -> Result<String> {
    let used: HashSet<&str> = references(script)
        .map(|(_, name)| without_prefix(name))
        .collect();
    let mut substitution = Substitution {
        variables: variables.clone(),
        quotes,
        substituted_bytes: 0,
    };

    let mut output = String::new();
    let mut line = 1;
    for statement in pieces(script, quotes).split_inclusive(|piece| piece.kind == Kind::Semicolon) {
        let text = substitution.statement(statement, line)?;
        let lines: usize = statement
            .iter()
            .map(|piece| piece.text.matches('\n').count())
            .sum();
        line += lines;

        let Some((key, value)) = assignment(&text, quotes) else {
            output += &text;
            continue;
        };
        let name = without_prefix(&key);
        let verdict = is_variable(name, used.contains(name));
        let is_already_defined = substitution.variables.contains_key(name);
        let defines = if key.starts_with(HIVEVAR) || (verdict.is_err() && is_already_defined) {
            true
        } else {
            verdict?
        };
        if defines {
            // The later statements stay on their lines.
            output += &format!(
                "SET {HIVEVAR}'{name}' = '{}'{};",
                escaped(&value, '\''),
                "\n".repeat(lines)
            );
            let variable = Variable {
                value,
                is_sql: true,
            };
            substitution.variables.insert(name.to_owned(), variable);
        } else {
            output += &text;
        }
    }
    Ok(output)
}

/// A variable's name without any prefix such as `hivevar:`.
pub(crate) fn without_prefix(key: &str) -> &str {
    [HIVEVAR]
        .iter()
        .chain(&OTHER_PREFIXES)
        .find_map(|prefix| key.strip_prefix(prefix))
        .unwrap_or(key)
}

/// Each `${name}`, as its offset and its name. As in Spark, that is any text without spaces.
fn references(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices("${").filter_map(|(offset, _)| {
        let rest = &text[offset + 2..];
        let end =
            rest.find(|character: char| "}$'\"`".contains(character) || character.is_whitespace())?;
        (end > 0 && rest[end..].starts_with('}')).then(|| (offset, &rest[..end]))
    })
}

/// The key and the value of `SET key = value`, as they are written.
fn assignment(statement: &str, quotes: Quotes) -> Option<(String, String)> {
    let pieces = pieces(statement, quotes);
    let mut text = String::new();
    for piece in &pieces {
        match piece.kind {
            Kind::Unclosed => return None,
            Kind::Comment => text.push(' '),
            Kind::Semicolon => {}
            _ => text += piece.text,
        }
    }

    let (command, rest) = text.trim().split_once(char::is_whitespace)?;
    if !command.eq_ignore_ascii_case("set") {
        return None;
    }
    let (key, value) = rest.split_once('=')?;
    let key = key.trim().trim_matches('`');
    let is_name = key
        .chars()
        .all(|character| character.is_alphanumeric() || "_.-:".contains(character));
    (is_name && !key.is_empty()).then(|| (key.to_owned(), value.trim().to_owned()))
}

/// Escapes `value` for a string in this `quote`.
fn escaped(value: &str, quote: char) -> String {
    value
        .replace('\\', r"\\")
        .replace(quote, &format!("\\{quote}"))
        .replace('\n', r"\n")
}

impl Substitution {
    /// The text of `statement` with its variables replaced. `line` is the one on which it starts.
    fn statement(&mut self, statement: &[Piece], mut line: usize) -> Result<String> {
        let mut output = String::new();
        for piece in statement {
            output += &self.piece(*piece, line)?;
            line += piece.text.matches('\n').count();
        }
        Ok(output)
    }

    /// The text of a piece with its variables replaced. `line` is the one on which it starts.
    fn piece(&mut self, Piece { kind, text }: Piece, line: usize) -> Result<String> {
        if matches!(kind, Kind::Comment | Kind::Unclosed) {
            return Ok(text.to_owned());
        }
        let fault = |offset: usize, why: String| {
            Error::Plan(format!(
                "line {}: {why}",
                line + text[..offset].matches('\n').count()
            ))
        };

        let mut output = String::new();
        let mut copied = 0;
        let mut last_replaced = None;
        for (offset, name) in references(text) {
            let before = &text[copied..offset];
            let backslashes = before.len() - before.trim_end_matches('\\').len();
            match kind {
                // A plain string's own escape then drops the backslash, and a raw string keeps it.
                Kind::Text(_) | Kind::RawText(_) if backslashes % 2 == 1 => continue,
                Kind::Name(_) if backslashes > 0 => {
                    output += &before[..before.len() - 1];
                    copied = offset;
                    continue;
                }
                _ => output += before,
            }
            let value = self.value(name, kind).map_err(|why| fault(offset, why))?;
            // `1-${n}` is a subtraction, also if the number is negative.
            if kind == Kind::Code && output.ends_with('-') && value.starts_with('-') {
                output.push(' ');
            }
            output += &value;
            copied = offset + "${}".len() + name.len();
            last_replaced = Some((offset, name));
        }
        output += &text[copied..];

        if let Some((offset, name)) = last_replaced
            && !self.keeps_its_bounds(kind, &output)
        {
            let why = format!(
                "the value of a variable such as {name} would end its statement, or leave a quote \
                 or a comment open"
            );
            return Err(fault(offset, why));
        }
        Ok(output)
    }

    /// Whether what has become of a piece of this `kind` leaves the pieces around it as they were.
    fn keeps_its_bounds(&self, kind: Kind, text: &str) -> bool {
        let kinds =
            |text: &str| Vec::from_iter(pieces(text, self.quotes).iter().map(|piece| piece.kind));
        match kind {
            Kind::Code => {
                let is_harmless =
                    |kind: &Kind| !matches!(kind, Kind::Semicolon | Kind::Unclosed | Kind::Comment);
                // An `r` at its end would turn a string that follows into a raw one.
                let ends_safely = kinds(&format!("{text}''"))
                    .last()
                    .is_some_and(|last| !matches!(last, Kind::RawText(_)));
                ends_safely && kinds(text).iter().all(is_harmless)
            }
            Kind::RawText(_) => kinds(&format!("r{text}")) == [Kind::Code, kind],
            _ => kinds(text) == [kind],
        }
    }

    /// What stands for `name` in a piece of this `kind`.
    fn value(&mut self, name: &str, kind: Kind) -> Result<String, String> {
        let Variable { mut value, is_sql } = self.find(name)?;
        self.substituted_bytes += value.len();
        if self.substituted_bytes > MAX_SUBSTITUTED_BYTES {
            return Err(format!(
                "the values of the variables add up to over {} MiB",
                MAX_SUBSTITUTED_BYTES >> 20
            ));
        }
        // After `SET day = '2024-05-02'`, both `${day}` and `'${day}'` are that text.
        if is_sql
            && !matches!(kind, Kind::Code | Kind::Hint)
            && let [only] = pieces(&value, Quotes::Text)[..]
            && let Kind::Text(quote) = only.kind
        {
            value = unescape(&only.text[1..only.text.len() - 1], quote);
        }
        Ok(match kind {
            Kind::Text(quote) => escaped(&value, quote),
            Kind::Name(quote) => value.replace(quote, &format!("{quote}{quote}")),
            Kind::RawText(quote) if value.contains(quote) => {
                return Err(format!(
                    "a raw string cannot hold the quote in the variable {name}"
                ));
            }
            _ => value,
        })
    }

    /// The variable that `${name}` refers to. `${env:NAME}` reads the environment.
    fn find(&self, name: &str) -> Result<Variable, String> {
        let variable = match name.strip_prefix("env:") {
            Some(name) => std::env::var(name).ok().map(|value| Variable {
                value,
                is_sql: false,
            }),
            None => self.variables.get(without_prefix(name)).cloned(),
        };
        variable.ok_or_else(|| {
            let known = suggest(
                without_prefix(name),
                self.variables.keys().map(String::as_str),
            );
            format!(
                "the variable {name} is not set; give it with --define or SET, or write \
                 \\${{ for the text itself, in a string that is not raw{known}"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::{Session, api::answer};

    fn with_value(value: &str, script: &str) -> String {
        let session = Session::local().unwrap();
        session.define("v", value).unwrap();
        session.answer(script)
    }

    #[test]
    fn inside_quotes_any_value_stays_text() {
        for value in [
            "o'k",
            r"a\",
            r"\'; SELECT 2 --",
            "a\nb",
            "${v}",
            "\"`",
            "'quoted'",
            r"50\%",
        ] {
            assert_eq!(with_value(value, "SELECT '<${v}>'"), format!("[<{value}>]"));
            assert_eq!(
                with_value(value, "SELECT `${v}` FROM (SELECT 1 AS \"${hivevar:v}\")"),
                "[1]"
            );
        }
    }

    #[test]
    fn outside_quotes_a_value_is_sql_that_cannot_end_or_hide_the_statement() {
        assert_eq!(with_value("-2", "SELECT 1-${v}"), "[3]");
        assert_eq!(with_value("'a;b', 'c'", "SELECT concat(${v})"), "[a;bc]");
        for value in ["1; SELECT 2", "1 --", "1 /*", "'a", "`a"] {
            assert!(
                with_value(value, "SELECT ${v}\n, 3").contains("would end its statement"),
                "{value}"
            );
        }
        assert!(with_value("", "SELECT 1 -${v}- 2").contains("would end its statement"));
        assert!(
            with_value("r", r"SELECT ${v}'\'; SELECT 2 --'").contains("would end its statement")
        );
        assert!(
            with_value("*/ 2; SELECT /*", "SELECT /*+ ${v} */ 1")
                .contains("would end its statement")
        );
    }

    #[test]
    fn set_defines_a_variable_for_the_statements_after_it() {
        assert_eq!(
            answer("SET day=2024-05-02; SET both = ${day} 10:00; SELECT '${both}'"),
            "[2024-05-02 10:00]"
        );
        assert_eq!(
            answer("SET day='it\\'s'; SELECT ${day} = '${hiveconf:day}', ${day}"),
            "[true,it's]"
        );
        assert_eq!(
            answer("SET partition_dt=1; SET partition_dt=${partition_dt}2; SELECT ${partition_dt}"),
            "[12]"
        );
        assert_eq!(
            answer("SET a=in/**/x--1.csv -- all\n; SET b=in/*.csv; SELECT '${a}', '${b}'"),
            "[in/**/x--1.csv,in/*.csv]"
        );
        let session = Session::local().unwrap();
        session.answer("SET hivevar:n = 1 + 1");
        assert_eq!(session.answer("SELECT ${n}"), "[2]");
        assert_eq!(session.answer("SET hivevar:n"), "[n,1 + 1]");
    }

    #[test]
    fn a_misspelt_setting_is_no_variable() {
        for script in [
            "SET time_zon=UTC; SELECT '${time_zon}'",
            "SET partitionOverwriteMode=dynamic; SELECT '${partitionOverwriteMode}'",
            "SET spark.sql.shufle.partitions=4; SELECT ${spark.sql.shufle.partitions}",
            "SET threads=4; SELECT 1",
            "SET hivevar:spark.sql.shufle.partitions=4",
        ] {
            assert!(answer(script).starts_with("unknown setting"), "{script}");
        }
    }

    #[test]
    fn a_variable_with_sparks_name_for_a_setting_changes_that_too() {
        assert_eq!(
            answer("SET hivevar:spark.sql.shuffle.partitions=4; SET partitions"),
            "[partitions,4]"
        );
    }

    #[test]
    fn an_unset_variable_is_an_error_outside_comments_and_escapes() {
        assert_eq!(answer(r"SELECT r'\${a}'"), r"[\${a}]");
        assert!(
            answer("SELECT 1;\nSELECT '${day}'").starts_with("line 2: the variable day is not set")
        );
        assert_eq!(
            answer("-- ${a}\nSELECT '\\${a}', '${ }', 1 AS `\\${a}` /* ${a} */"),
            "[${a},${ },1]"
        );
    }

    #[test]
    fn values_that_double_again_and_again_are_refused() {
        let script = format!("SET a=x;{}", "SET a=${a}${a};".repeat(40));
        assert!(answer(&script).contains("over 64 MiB"));
    }
}
