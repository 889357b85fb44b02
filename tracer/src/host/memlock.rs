//! Before Linux 5.11, BPF maps count against the limit on locked memory.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Runs `load` with that limit as high as it can be set. If it stays too low, loading says so.
pub fn with_memlock_raised<T>(load: impl FnOnce() -> T) -> T {
    let limit = getrlimit(Resource::Memlock);
    for most in [limit.maximum, None] {
        let raised = Rlimit {
            current: most,
            maximum: most,
        };
        let _ = setrlimit(Resource::Memlock, raised);
    }
    let loaded = load();
    // A command under `run` must not inherit the raised one.
    let _ = setrlimit(Resource::Memlock, limit);
    loaded
}
