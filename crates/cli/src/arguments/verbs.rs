//! The grammar of the verbs of `fatwood run`. A test runs each example.

use std::str::FromStr;

use clap::{Args, Command, CommandFactory, Parser, ValueEnum};

#[derive(Parser)]
#[command(
    name = "then",
    bin_name = "fatwood run INPUT... then",
    max_term_width = 110,
    disable_help_subcommand = true
)]
pub enum Verb {
    /// Keep the rows for which a condition is true
    #[command(
        visible_alias = "where",
        after_help = "Example: fatwood run samples/ then filter \"km > 10 AND city = 'Oslo'\""
    )]
    Filter {
        /// In SQL, where text is in single quotes
        #[arg(required = true)]
        condition: Vec<String>,
    },
    /// Keep these columns, or compute others in their place
    #[command(after_help = "Example: fatwood run samples/ then select 'city, km * 1000 AS metres'")]
    Select {
        /// Names or expressions, separated by commas
        #[arg(required = true)]
        columns: Vec<String>,
    },
    /// Leave these columns out
    #[command(after_help = "Example: fatwood run samples/ then drop day,tip")]
    Drop {
        /// Names, separated by commas
        #[arg(required = true)]
        columns: Vec<String>,
    },
    /// Give columns other names
    #[command(after_help = "Example: fatwood run samples/ then rename km=distance,day=date")]
    Rename {
        /// Separated by commas. `OLD AS NEW` works too, and so do the two words OLD NEW
        #[arg(required = true, value_name = "OLD=NEW")]
        pairs: Vec<String>,
    },
    /// Add computed columns, or replace those of the same names
    #[command(after_help = "Example: fatwood run samples/ then with \
                      'miles = km / 1.609, is_long = miles > 10'")]
    With {
        /// Separated by commas. `EXPRESSION AS NAME` works too
        #[arg(required = true, value_name = "NAME=EXPRESSION")]
        columns: Vec<String>,
    },
    /// Count the rows
    #[command(after_help = "Example: fatwood run samples/ then count")]
    Count,
    /// Count the rows with each value, the commonest first
    #[command(
        visible_alias = "frequency",
        after_help = "Example: fatwood run samples/ then count-by city"
    )]
    CountBy {
        /// Names or expressions, separated by commas
        #[arg(required = true)]
        keys: Vec<String>,
    },
    /// Sum up each group of rows, in the order of the keys
    #[command(after_help = "Example: fatwood run samples/ then group-by city \
                      'count(*) AS trips, max(km) AS longest'")]
    GroupBy {
        /// Names or expressions, separated by commas. With '' all rows are one group
        keys: String,
        /// Such as sum(x) AS total, separated by commas
        #[arg(required = true)]
        aggregates: Vec<String>,
    },
    /// Order the rows. Those that tie keep their order
    #[command(after_help = "Example: fatwood run samples/ then sort 'city, km desc'")]
    Sort {
        /// Names or expressions, separated by commas, each perhaps with DESC or NULLS LAST
        #[arg(required = true)]
        keys: Vec<String>,
        /// From the greatest
        #[arg(short, long, visible_alias = "desc")]
        reverse: bool,
    },
    /// Keep the rows with the greatest values, the greatest first
    #[command(after_help = "Example: fatwood run samples/ then top 1 km --per city")]
    Top(Top),
    /// Keep the first rows
    #[command(
        visible_alias = "limit",
        after_help = "Example: fatwood run samples/ then head 3"
    )]
    Head(Count),
    /// Keep the last rows
    #[command(after_help = "Example: fatwood run samples/ then tail 3")]
    Tail(Count),
    /// Keep the first of the rows that are alike
    #[command(
        visible_aliases = ["dedup", "uniq"],
        after_help = "Example: fatwood run samples/ then distinct city"
    )]
    Distinct {
        /// What must be alike [default: every column]
        keys: Vec<String>,
    },
    /// Match each row with the rows of another input
    #[command(after_help = "Example: fatwood run samples/ then join \
                      samples/trips.csv city,day --kind left")]
    Join(Join),
    /// Add the rows of other inputs, matching columns by name
    #[command(after_help = "Example: fatwood run samples/ then union samples/trips.csv")]
    Union {
        /// Paths, or names from --table
        #[arg(required = true)]
        inputs: Vec<String>,
    },
    /// Keep rows at random
    #[command(after_help = "Example: fatwood run samples/ then sample 3 --seed 1")]
    Sample {
        /// A number of rows, or each row's chance, such as 0.1 or 10%
        size: SampleSize,
        /// The same seed picks the same rows, while the input is cut into the same splits
        #[arg(long, value_parser = number::<u64>)]
        seed: Option<u64>,
    },
    /// Repeat each row for each item of an array, which the item replaces
    #[command(after_help = "Example: fatwood run samples/ then explode day --separator=-")]
    Explode(Explode),
    /// Turn the fields of structs into columns, at any depth
    #[command(after_help = "Example: fatwood run samples/ then select \
                      'city, struct(km, tip) AS trip' then flatten")]
    Flatten {
        /// [default: every struct]
        columns: Vec<String>,
        /// What stands between a struct's name and its field's
        #[arg(long, default_value = "_")]
        separator: String,
    },
    /// Make a row for each group, and a column for each value
    ///
    /// It finds the values first, with a query that also runs under --explain.
    #[command(after_help = "Example: fatwood run samples/ then pivot day city 'max(km)'")]
    Pivot {
        /// What makes a row: names or expressions, separated by commas
        keys: String,
        /// Whose values become columns
        column: String,
        /// What fills the cells
        #[arg(default_value = "count(*)")]
        aggregates: Vec<String>,
    },
    /// Turn columns into rows, each with a column's name and its value
    #[command(after_help = "Example: fatwood run samples/ then unpivot km tip")]
    Unpivot {
        /// The columns that become rows. All others are kept
        #[arg(required = true)]
        columns: Vec<String>,
        /// The column for their names
        #[arg(long, default_value = "name")]
        names_to: String,
        /// The column for their values
        #[arg(long, default_value = "value")]
        values_to: String,
    },
    /// Put a value in place of nulls
    #[command(after_help = "Example: fatwood run samples/ then fill-null 0 tip")]
    FillNull {
        /// A number, true, false, or text
        value: String,
        /// [default: every column of the value's kind]
        columns: Vec<String>,
    },
    /// Keep the rows in which any value matches a regular expression
    ///
    /// Values are matched as CAST to STRING spells them, which may not be as the file does: 19.90
    /// among fractions is 19.9.
    #[command(after_help = "Example: fatwood run samples/ then grep -i '^(oslo|lisbon)$' city")]
    Grep(Grep),
    /// Add a column for each named group of a regular expression
    ///
    /// A row that does not match gets nulls.
    #[command(after_help = "Example: fatwood run samples/ then parse day \
                      '(?<year>\\d+)-(?<month>\\d+)' --types 'month INT'")]
    Parse(Parse),
    /// Give each column's type, nulls, distinct count, range, mean and quartiles
    ///
    /// It takes one pass. Where `exact` is false, a column had over 65,536 values. Its quartiles,
    /// and its distinct count if that is as large, are then estimates from a sample, to within
    /// about 1%.
    #[command(after_help = "Example: fatwood run samples/ then stats")]
    Stats {
        /// [default: all]
        columns: Vec<String>,
    },
    /// Count the rows in equal ranges of a number, with bars on a terminal
    ///
    /// It finds the whole range first, with a query that also runs under --explain. A range holds
    /// its start and not its end. Nulls and infinities are counted in a last row.
    #[command(after_help = "Example: fatwood run samples/ then histogram km --bins 5")]
    Histogram(Histogram),
    /// Deal the rows into this many partitions, or files of an output folder
    #[command(after_help = "Example: fatwood run samples/ then repartition 2 -o parts/")]
    Repartition {
        /// From 1 to 100,000
        count: usize,
        /// Rows that agree on these stay together
        keys: Vec<String>,
    },
    /// Run a query, in which the rows so far are the table `input`
    #[command(after_help = "Example: fatwood run samples/ then sql \
                      'SELECT city, sum(tip) FROM input GROUP BY city'")]
    Sql {
        /// One query
        #[arg(required = true)]
        query: Vec<String>,
    },
    /// Pass each partition through a program, with no shell
    ///
    /// The program reads a line for each row, with no header, and prints lines with the same
    /// columns. The job fails if it exits with any code but 0.
    #[command(after_help = "Example: fatwood run samples/ then exec -- tr a-z A-Z")]
    Exec(Exec),
}

// The argument of `head` and `tail`, which may also be written as `-n N`.
#[derive(Args)]
pub struct Count {
    /// How many [default: 10]
    #[arg(value_name = "N", value_parser = rows)]
    count: Option<usize>,
    #[arg(short, hide = true, conflicts_with = "count", value_parser = rows)]
    n: Option<usize>,
}

#[derive(Args)]
pub struct Top {
    /// How many (10 if it is left out), and then the names or expressions to compare, separated by
    /// commas
    #[arg(required = true, value_name = "N KEYS")]
    pub words: Vec<String>,
    /// That many of each group of rows that agree on these
    #[arg(long, value_name = "KEYS")]
    pub per: Option<String>,
    /// The least instead
    #[arg(short, long)]
    pub reverse: bool,
}

#[derive(Args)]
pub struct Join {
    /// A path, or a name from --table. Its columns whose names we have get _2
    pub input: String,
    /// The columns that must be equal, separated by commas: NAME, or OURS=THEIRS
    pub keys: Vec<String>,
    /// Any condition instead, in which the two sides are the tables l and r
    #[arg(long, value_name = "CONDITION", conflicts_with = "keys")]
    pub on: Option<String>,
    /// Which rows it gives. --left is short for --kind left, and so on
    #[arg(
        long,
        visible_alias = "how",
        value_enum,
        ignore_case = true,
        default_value = "inner"
    )]
    pub kind: JoinKind,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum JoinKind {
    /// The pairs that match
    Inner,
    /// The pairs that match, and our rows that have no match
    Left,
    /// The pairs that match, and their rows that have no match
    Right,
    /// The pairs that match, and the rows of either side that have no match
    #[value(alias = "outer")]
    Full,
    /// Our rows that have a match
    Semi,
    /// Our rows that have no match
    Anti,
    /// Every pair
    Cross,
}

/// How much of its input `sample` keeps.
#[derive(Clone, Copy)]
pub enum SampleSize {
    Rows(usize),
    /// Each row's chance, from 0 to 1.
    Share(f64),
}

#[derive(Args)]
pub struct Explode {
    /// An array, or text with --separator
    pub column: String,
    /// Cut text at this
    #[arg(long, value_name = "TEXT")]
    pub separator: Option<String>,
    /// Keep a row that has no items, with a null
    #[arg(long)]
    pub outer: bool,
}

#[derive(Args)]
pub struct Grep {
    /// A regular expression. One that starts with a dash comes after --
    pub pattern: String,
    /// Where to look [default: in every column]
    pub columns: Vec<String>,
    /// Let letters match in either case
    #[arg(short, long)]
    pub ignore_case: bool,
    /// Keep the other rows
    #[arg(short = 'v', long, visible_alias = "invert-match")]
    pub invert: bool,
    /// Take the pattern as plain text
    #[arg(short = 'F', long)]
    pub fixed_strings: bool,
}

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct Parse {
    /// The text to parse. It may be left out if there is one column, as in a text file
    pub column: Option<String>,
    /// With groups such as (?<name>\w+)
    pub pattern: String,
    /// Such as 'ms INT, day DATE' [default: text]
    #[arg(long, value_name = "COLUMNS")]
    pub types: Option<String>,
}

#[derive(Args)]
pub struct Histogram {
    /// A name or an expression. One that is no number gets a row for each value
    pub column: String,
    /// About how many ranges. Their width is a round number
    #[arg(
        long,
        value_name = "N",
        default_value_t = 10,
        value_parser = clap::value_parser!(u16).range(1..=10_000)
    )]
    pub bins: u16,
}

#[derive(Args)]
pub struct Exec {
    /// The program and its arguments: after --, up to the next `then`, or as one quoted word
    #[arg(required = true)]
    pub command: Vec<String>,
    /// How rows are written and read [default: text for the lines of a text file, jsonl for nested
    /// columns, and else csv]
    #[arg(long, value_name = "FORMAT", value_parser = ["csv", "tsv", "jsonl", "text"])]
    pub via: Option<String>,
    /// The columns that it prints, if they differ, such as 'lines BIGINT'
    #[arg(long)]
    pub columns: Option<String>,
}

/// The list of verbs that `fatwood run --help` ends with.
pub fn overview() -> String {
    let line = |verb: &Command| {
        let about = verb.get_about().unwrap_or_default();
        format!("  {:<12} {about}\n", verb.get_name())
    };
    let lines: String = Verb::command().get_subcommands().map(line).collect();
    format!(
        "Verbs:\n{lines}\nExpressions are SQL. `fatwood help VERB` says more about each.\n\n\
         Example: fatwood run samples/ then filter 'km > 5' then count-by city then head 2"
    )
}

impl Count {
    pub fn get(&self) -> usize {
        self.count.or(self.n).unwrap_or(10)
    }
}

impl FromStr for SampleSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(count) = number(text) {
            return Ok(Self::Rows(count));
        }
        let share = match text.trim().strip_suffix('%') {
            Some(percent) => number::<f64>(percent).map(|percent| percent / 100.0),
            None => number(text),
        };
        match share {
            Ok(share) if (0.0..=1.0).contains(&share) => Ok(Self::Share(share)),
            _ => Err("expected a number of rows, or a share such as 0.1 or 10%"),
        }
    }
}

/// Parses a number, which may have underscores between its digits.
fn number<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.trim()
        .replace('_', "")
        .parse()
        .or(Err("expected a whole number"))
}

/// Parses a number of rows. A leading dash is ignored, since `head -5` is an old habit.
fn rows(text: &str) -> Result<usize, &'static str> {
    number(text.trim().trim_start_matches('-'))
}
