//! Counts the bytes in use. Resident memory hides a slow leak behind the freed pages that an
//! allocator keeps.

use std::{
    alloc::{GlobalAlloc, Layout},
    process,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use fatwood_core::{formats::internal::forget_footers, prelude::*};
use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Counting = Counting(AtomicUsize::new(0));

/// An allocator that keeps the number of bytes in use.
struct Counting(AtomicUsize);

// SAFETY: every call goes to `MiMalloc` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller promises that `layout` is not of size zero.
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller promises that `alloc`, and so `MiMalloc`, gave `pointer` for `layout`.
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}

/// The bytes in use in this process, without its cache of Parquet footers, which may grow to 64 MB.
pub fn here() -> u64 {
    forget_footers();
    ALLOCATOR.0.load(Relaxed) as u64
}

/// The bytes in use in the executor whose process id is `executor`. Runs tasks until one lands
/// there.
pub fn of_executor(cx: &Context, executor: u32) -> Result<u64> {
    loop {
        let answers = cx
            .range(0..16_i64, 16)
            .map(|_| (process::id(), here()))
            .collect()?;
        if let Some((_, bytes)) = answers
            .into_iter()
            .find(|(process, _)| *process == executor)
        {
            return Ok(bytes);
        }
    }
}
