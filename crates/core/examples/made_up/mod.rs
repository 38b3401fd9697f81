//! What the examples that make up their own data share.

/// The size of the data: the first argument, or `default` if there is none. Prints `usage` and
/// exits if that gives no valid size.
pub fn size(usage: &str, default: Option<i64>) -> i64 {
    let size = match std::env::args().nth(1) {
        Some(text) => text.replace([',', '_'], "").parse().ok(),
        None => default,
    };
    match size {
        Some(size) if size >= 0 => size,
        _ => {
            eprintln!("usage: {usage}");
            std::process::exit(2)
        }
    }
}

/// A pseudo-random number for each index (SplitMix64). A task that is retried makes the same ones.
pub fn scramble(index: u64) -> u64 {
    let x = index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}
