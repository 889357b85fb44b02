//! The readers on real runtimes. `cargo xtask heaps` fetches those, and runs these tests.

mod forged;
mod program;
mod shares;
