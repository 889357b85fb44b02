use std::io;

use anyhow::{Result, anyhow};

use crate::agent::{Agent, Feed, ProbeFeed};
use crate::host::Host;
use crate::incident::CmdlinePolicy;
use crate::output::{Format, Renderer};
use crate::probes::Attach;

#[derive(clap::Args)]
pub struct Trace {
    /// How to print events
    #[arg(
        short,
        long,
        env = "OOMWHY_OUTPUT",
        value_name = "FORMAT",
        value_enum,
        default_value_t
    )]
    output: Format,
    /// How much of each command line to show
    #[arg(
        long,
        env = "OOMWHY_CMDLINE",
        value_name = "POLICY",
        value_enum,
        default_value_t
    )]
    cmdline: CmdlinePolicy,
    /// The name of this node in events [default: the host name]
    #[arg(long, env = "OOMWHY_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// How to hook kernel functions
    #[arg(
        long,
        env = "OOMWHY_ATTACH",
        value_name = "HOW",
        value_enum,
        default_value_t
    )]
    attach: Attach,
    #[command(flatten)]
    warnings: super::warnings::Warnings,
}

impl Trace {
    pub fn run(self) -> Result<()> {
        let agent = Agent {
            host: Host::new(self.node_name.clone()),
            policy: self.cmdline,
            thresholds: self.warnings.thresholds(),
            renderer: Renderer::new(self.output, io::stdout()),
            sinks: Vec::new(),
        };
        agent.run(|| self.open_feed())
    }

    fn open_feed(&self) -> Result<Box<dyn Feed>> {
        match ProbeFeed::attach(self.attach) {
            Ok(feed) => Ok(Box::new(feed)),
            Err(obstacle) => Err(anyhow!("can't trace: {obstacle}.\n{}", obstacle.fix())),
        }
    }
}
