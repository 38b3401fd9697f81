//! The `fatwood` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    fatwood_cli::main(fatwood_cli::Registry::default())
}
