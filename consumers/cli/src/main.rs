//! Checks that `fatwood-cli` alone gives a program the whole command line.

fn main() -> std::process::ExitCode {
    fatwood_cli::main(fatwood_cli::Registry::default())
}
