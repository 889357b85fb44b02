//! The ways to build oomwhy. Each has a profile of its name in Cargo.toml.

use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub enum Profile {
    /// With every feature, as it ships
    Release,
    /// Without Kubernetes and OTLP, and optimised for size
    Small,
    /// Without Kubernetes and OTLP, and hardly optimised
    Demo,
}

impl Profile {
    pub fn name(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Small => "small",
            Self::Demo => "demo",
        }
    }

    /// For `cargo build` and `cargo install`.
    pub fn flags(self) -> String {
        let features = match self {
            Self::Release => "",
            Self::Small | Self::Demo => "--no-default-features",
        };
        format!("--profile {} {features}", self.name())
    }
}
