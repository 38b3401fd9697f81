//! `word_count FILE` prints the ten commonest words. Words are what whitespace separates.

use fatwood_core::prelude::*;

fn main() -> Result<()> {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: word_count FILE");
        std::process::exit(2);
    };
    let cx = Context::local()?;
    let counts = cx.text(path).reduce_by_key(
        |line, counts| {
            for word in line.split_whitespace() {
                counts.emit(word, 1_u64);
            }
        },
        |a, b| a + b,
    );
    // The commonest first, and equally common words in alphabetical order.
    let ranked = counts.map(|(word, count)| (std::cmp::Reverse(count), word));
    for (count, word) in ranked.take_ordered(10)? {
        println!("{} {word}", count.0);
    }
    Ok(())
}
