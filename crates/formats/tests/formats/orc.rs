//! ORC, from a file that pyarrow has written. `integration-tests/read_others.py` has every type, codec and
//! kind of run.

use fatwood_formats::Scan;

use crate::folder::{Folder, rows};

/// Three stripes of 20 rows, not compressed. Row `n` has `n * n`, the wood `n % 3` of oak, elm and null, and
/// the list of the numbers below `n % 3`.
pub const SAMPLE: &[u8] = include_bytes!("../stock.orc");

#[test]
fn a_file_is_cut_between_its_stripes() {
    let folder = Folder::with(&[("a.orc", SAMPLE)]);
    let input = folder.open("a.orc").unwrap();
    assert_eq!(input.splits(1).unwrap().len(), 3);
    assert_eq!(input.description().rows, Some(60));

    let row = |n: usize| {
        let cells = [
            &(n * n).to_string(),
            ["oak", "elm", ""][n % 3],
            ["[]", "[0]", "[0, 1]"][n % 3],
        ];
        Vec::from(cells.map(str::to_owned))
    };
    assert_eq!(
        rows(&input, 1, &Scan::default()).unwrap(),
        Vec::from_iter((0..60).map(row))
    );
}

#[test]
fn no_damaged_byte_makes_the_reader_hang_or_take_all_memory() {
    let mut failures = 0;
    for position in 0..SAMPLE.len() {
        let mut damaged = SAMPLE.to_vec();
        damaged[position] ^= 0x55;
        let folder = Folder::with(&[("a.orc", damaged)]);
        let read = folder
            .open("a.orc")
            .and_then(|input| rows(&input, 1, &Scan::default()));
        failures += usize::from(read.is_err());
    }
    // Statistics and indexes are not read, and ORC has no checksums.
    assert!(failures > SAMPLE.len() / 4, "{failures}");
}
