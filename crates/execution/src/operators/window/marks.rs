//! A flag for each row, which can be counted and searched without a scan.

use arrow::buffer::BooleanBuffer;

/// Which rows are marked, of those that have arrived.
#[derive(Default)]
pub(super) struct Marks {
    words: Vec<u64>,
    /// How many marks come before each word.
    before_word: Vec<usize>,
    rows: usize,
    count: usize,
}

impl Marks {
    /// Adds a row for each of `flags`.
    pub fn extend(&mut self, flags: &BooleanBuffer) {
        let chunks = flags.bit_chunks();
        for chunk in chunks.iter() {
            self.push_bits(chunk, 64);
        }
        if chunks.remainder_len() > 0 {
            self.push_bits(chunks.remainder_bits(), chunks.remainder_len());
        }
    }

    /// Adds `rows` rows, from 1 to 64, whose flags are the low bits of `bits`.
    fn push_bits(&mut self, bits: u64, rows: usize) {
        let used = self.rows % 64;
        if used == 0 {
            self.words.push(bits);
            self.before_word.push(self.count);
        } else {
            let last = self.words.len() - 1;
            self.words[last] |= bits << used;
            if used + rows > 64 {
                self.words.push(bits >> (64 - used));
                let in_last = self.words[last].count_ones() as usize;
                self.before_word.push(self.before_word[last] + in_last);
            }
        }
        self.rows += rows;
        self.count += bits.count_ones() as usize;
    }

    /// How many rows there are, marked or not.
    pub fn len(&self) -> usize {
        self.rows
    }

    /// How many of the rows before `row` are marked.
    #[inline]
    pub fn count_before(&self, row: usize) -> usize {
        let Some(word) = self.words.get(row / 64) else {
            return self.count;
        };
        let lower_bits = !(u64::MAX << (row % 64));
        self.before_word[row / 64] + (word & lower_bits).count_ones() as usize
    }

    /// The marked row that has `index` marked rows before it, or the number of rows if there is
    /// none.
    pub fn nth(&self, index: usize) -> usize {
        if index >= self.count {
            return self.rows;
        }
        let position = self.before_word.partition_point(|&before| before <= index) - 1;
        let mut word = self.words[position];
        for _ in self.before_word[position]..index {
            // This clears the lowest mark.
            word &= word - 1;
        }
        64 * position + word.trailing_zeros() as usize
    }

    /// The first marked row after `row`, or the number of rows if there is none.
    #[inline]
    pub fn first_after(&self, row: usize) -> usize {
        let later_bits = self.words[row / 64] >> (row % 64) >> 1;
        if later_bits != 0 {
            return row + 1 + later_bits.trailing_zeros() as usize;
        }
        match self.words.get(row / 64 + 1) {
            Some(&next) if next != 0 => (row / 64 + 1) * 64 + next.trailing_zeros() as usize,
            _ => self.nth(self.count_before(row + 1)),
        }
    }

    /// The last marked row that does not come after `row`. There must be one.
    pub fn last_up_to(&self, row: usize) -> usize {
        self.nth(self.count_before(row + 1) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_agree_with_a_list_of_flags() {
        let mut random = fastrand::Rng::with_seed(1);
        for one_in in [1, 2, 30, 500] {
            let mut marks = Marks::default();
            let mut flags = vec![true];
            marks.extend(&flags.clone().into());
            for _ in 0..20 {
                let length = random.usize(0..200);
                let more: Vec<bool> = (0..length).map(|_| random.u32(0..one_in) == 0).collect();
                marks.extend(&more.clone().into());
                flags.extend(more);
            }

            let marked: Vec<usize> = (0..flags.len()).filter(|&row| flags[row]).collect();
            for row in 0..flags.len() {
                let up_to = marked.partition_point(|&other| other <= row);
                let next = marked.get(up_to).copied().unwrap_or(flags.len());
                assert_eq!(marks.count_before(row + 1), up_to);
                assert_eq!(marks.nth(up_to), next);
                assert_eq!(marks.first_after(row), next);
                assert_eq!(marks.last_up_to(row), marked[up_to - 1]);
            }
        }
    }
}
