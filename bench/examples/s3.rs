//! Serves the folders in a folder as S3 buckets: `s3 FOLDER DELAY_MILLISECONDS`.
//!
//! It prints a client's environment on one line. For each line that it then reads, it prints the bytes sent since the last.

use std::{env, io, path::Path, time::Duration};

use integration_tests::s3::{S3, Troubles};

fn main() {
    let [_, folder, delay] = &env::args().collect::<Vec<_>>()[..] else { panic!("give a folder and a delay") };
    let delay = Duration::from_millis(delay.parse().expect("a number of milliseconds"));
    let server = S3::start(Path::new(folder), Troubles { delay, is_flaky: false });
    println!("{}", server.variables().map(|(name, value)| format!("{name}={value}")).join(" "));
    io::stdin().lines().for_each(|_| println!("{}", server.take_bytes_sent()));
}
