use clap::builder::{PossibleValue, TypedValueParser};

use super::choices::{choice, one_of};
use crate::incident::CmdlinePolicy;
use crate::sources::probes::Attach;
use crate::sources::stacks::Sampling;

// The flags that `trace` and `run` share.
#[derive(clap::Args)]
pub struct Capture {
    /// How much of each command line to show
    #[arg(long, env = "OOMWHY_CMDLINE", value_name = "POLICY")]
    #[arg(value_parser = policy(), default_value = "masked")]
    pub cmdline: CmdlinePolicy,
    /// How to hook kernel functions
    #[arg(long, env = "OOMWHY_ATTACH", value_name = "HOW")]
    #[arg(value_parser = attach(), default_value = "auto")]
    pub attach: Attach,
    /// Whether to sample the code that takes memory
    #[arg(long, env = "OOMWHY_STACKS", value_name = "WHEN")]
    #[arg(value_parser = stacks(), default_value = "auto")]
    stacks: Sampling,
    #[command(flatten)]
    contents: Contents,
}

// `top` has this one too.
#[derive(clap::Args)]
pub struct Contents {
    /// Whether to read what the memory is: its types, variables, threads and blocks
    #[arg(long = "contents", env = "OOMWHY_CONTENTS", value_name = "WHEN")]
    #[arg(value_parser = contents(), default_value = "auto", action = clap::ArgAction::Set)]
    pub is_wanted: bool,
}

impl Capture {
    /// Whoever hides command lines would not want the names of functions and files shown either.
    pub fn stacks(&self) -> Sampling {
        self.stacks
            .auto_only_if(self.cmdline != CmdlinePolicy::None)
    }

    /// The same goes for the names of types and variables.
    pub fn reads_contents(&self) -> bool {
        self.contents.is_wanted
            && self.stacks != Sampling::Off
            && self.cmdline != CmdlinePolicy::None
    }
}

fn contents() -> impl TypedValueParser<Value = bool> {
    one_of([
        (
            choice("auto", "Unless --stacks is off or --cmdline is none"),
            true,
        ),
        (PossibleValue::new("off"), false),
    ])
}

fn stacks() -> impl TypedValueParser<Value = Sampling> {
    one_of([
        (
            choice(
                "auto",
                "Where the probes use fentry, unless --cmdline is none",
            ),
            Sampling::Auto,
        ),
        (choice("on", "Always, or an error"), Sampling::On),
        (PossibleValue::new("off"), Sampling::Off),
    ])
}

fn policy() -> impl TypedValueParser<Value = CmdlinePolicy> {
    one_of([
        (
            choice("none", "Leave command lines out"),
            CmdlinePolicy::None,
        ),
        (
            choice("masked", "Mask passwords, tokens and credentials in URLs"),
            CmdlinePolicy::Masked,
        ),
        (choice("full", "Show them as they are"), CmdlinePolicy::Full),
    ])
}

fn attach() -> impl TypedValueParser<Value = Attach> {
    one_of([
        (
            choice("auto", "fentry where the kernel has it, or else kprobes"),
            Attach::Auto,
        ),
        (PossibleValue::new("fentry"), Attach::Fentry),
        (PossibleValue::new("kprobe"), Attach::Kprobe),
    ])
}
