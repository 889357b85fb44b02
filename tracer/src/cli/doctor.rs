use super::choices;
use crate::commands::doctor;
use crate::render::Format;

#[derive(clap::Args)]
pub struct Doctor {
    /// How to print the checks
    #[arg(short, long, value_name = "FORMAT", value_parser = choices::format(), default_value = "text")]
    output: Format,
    /// Only post a test notice to the agent's webhook
    #[arg(long, conflicts_with_all = ["cluster", "context", "kubeconfig"])]
    test_notice: bool,
    #[command(flatten)]
    target: super::cluster::Target,
}

impl From<Doctor> for doctor::Doctor {
    fn from(flags: Doctor) -> Self {
        Self {
            output: flags.output,
            cluster: flags.target.access(!flags.test_notice),
            tests_notice: flags.test_notice,
        }
    }
}
