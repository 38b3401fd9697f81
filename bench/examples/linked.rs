//! The whole command line, with the FASTQ plugin linked in.

#[path = "../../examples/fastq-format/src/lib.rs"]
mod fastq_format;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    let mut formats = fatwood_cli::Registry::default();
    formats
        .add_input(fastq_format::Fastq::default())
        .add_output(fastq_format::FastqOutput);
    fatwood_cli::main(formats)
}
