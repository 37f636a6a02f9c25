//! The `keystrap` program.

fn main() -> std::process::ExitCode {
    keystrap::run()
}

/// musl's own allocator maps and unmaps memory so often that a run takes a tenth longer.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;
