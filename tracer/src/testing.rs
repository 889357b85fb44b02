//! What unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests see the same cases on every run.
pub fn seeded() -> Config {
    Config {
        cases: 512,
        rng_seed: RngSeed::Fixed(137),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The agent starts its helpers as /proc/self/exe, which here is the binary of the tests. This runs
/// ahead of their harness, so that the tests get the real helpers.
#[used]
#[unsafe(link_section = ".init_array")]
static BECOME_HELPER: extern "C" fn() = {
    extern "C" fn become_helper() {
        if std::env::args()
            .next()
            .is_some_and(|name| name.starts_with("oomwhy-"))
        {
            let has_failed = crate::cli::main() != std::process::ExitCode::SUCCESS;
            std::process::exit(has_failed.into());
        }
    }
    become_helper
};
