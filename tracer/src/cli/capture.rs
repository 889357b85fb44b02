use crate::incident::CmdlinePolicy;
use crate::probes::Attach;

// The flags that `trace` and `run` share.
#[derive(clap::Args)]
pub struct Capture {
    /// How much of each command line to show
    #[arg(long, env = "OOMWHY_CMDLINE", value_name = "POLICY")]
    #[arg(value_enum, default_value_t)]
    pub cmdline: CmdlinePolicy,
    /// How to hook kernel functions
    #[arg(long, env = "OOMWHY_ATTACH", value_name = "HOW")]
    #[arg(value_enum, default_value_t)]
    pub attach: Attach,
}
