//! The `bucketry` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Asks Linux to cache and map the program in pages of 2 MB. A query touches code all over it, and would otherwise
/// spend a third of a key lookup on page faults.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn map_in_huge_pages() {
    unsafe extern "C" {
        // The linker defines both.
        static __executable_start: u8;
        static edata: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const edata);
    // SAFETY: the advice changes no contents, and is ignored where it cannot be followed.
    unsafe { libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_HUGEPAGE) };
}

fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // A debug build is so large that this would take far more memory than it saves time.
    if !cfg!(debug_assertions) {
        map_in_huge_pages();
    }
    bucketry_cli::main(std::env::args_os()).into()
}
