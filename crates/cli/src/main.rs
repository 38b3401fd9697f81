//! The `fatwood` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    keep_freed_memory();
    fatwood_cli::main(fatwood_cli::Registry::default())
}

/// Tells glibc to keep freed memory. A loaded plugin allocates from glibc, which would otherwise
/// hand each batch's memory back to the kernel and fault it in again.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn keep_freed_memory() {
    use std::ffi::c_int;
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_TOP_PAD: c_int = -2;
    const M_MMAP_THRESHOLD: c_int = -3;
    unsafe extern "C" {
        fn mallopt(setting: c_int, value: c_int) -> c_int;
    }
    for (setting, megabytes) in [
        (M_TRIM_THRESHOLD, 128),
        (M_TOP_PAD, 64),
        (M_MMAP_THRESHOLD, 31),
    ] {
        // SAFETY: it only changes when the allocator calls the kernel, and no other thread has
        // started.
        unsafe { mallopt(setting, megabytes << 20) };
    }
}
