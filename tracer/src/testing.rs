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
