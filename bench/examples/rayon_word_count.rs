//! The word count as one would write it by hand: each thread reads its own ranges, and copies only
//! new words.

use std::{
    cmp::Reverse,
    error::Error,
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
};

use foldhash::HashMap;
use rayon::prelude::*;

type Counts = HashMap<Box<str>, u64>;
type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const BLOCK: u64 = 512 << 10;

/// Counts the lines that start after `start`, and no later than `end`. The first range has the
/// first line too.
fn count(path: &str, start: u64, end: u64) -> Result<Counts> {
    let mut file = BufReader::new(File::open(path)?);
    let mut counts = Counts::default();
    let mut block = Vec::new();
    let mut position = file.seek(SeekFrom::Start(start))?;
    if start > 0 {
        position += file.skip_until(b'\n')? as u64;
    }
    while position <= end {
        block.clear();
        file.by_ref()
            .take(BLOCK.min(end - position))
            .read_to_end(&mut block)?;
        file.read_until(b'\n', &mut block)?;
        if block.is_empty() {
            break;
        }
        position += block.len() as u64;
        for word in str::from_utf8(&block)?.split_whitespace() {
            if let Some(count) = counts.get_mut(word) {
                *count += 1;
            } else {
                counts.insert(word.into(), 1);
            }
        }
    }
    Ok(counts)
}

fn main() -> Result<()> {
    let path = std::env::args()
        .nth(1)
        .ok_or("usage: rayon_word_count FILE")?;
    let size = std::fs::metadata(&path)?.len();
    let parts = 2 * rayon::current_num_threads() as u64;
    let counts = (0..parts)
        .into_par_iter()
        .map(|part| count(&path, size * part / parts, size * (part + 1) / parts));
    let counts = counts.try_reduce(Counts::default, |mut all, more| {
        for (word, count) in more {
            *all.entry(word).or_default() += count;
        }
        Ok(all)
    })?;
    let mut ranked: Vec<_> = counts
        .into_iter()
        .map(|(word, count)| (Reverse(count), word))
        .collect();
    ranked.sort_unstable();
    for (Reverse(count), word) in ranked.iter().take(10) {
        println!("{count} {word}");
    }
    Ok(())
}
