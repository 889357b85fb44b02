use super::choices;
use crate::commands::doctor;
use crate::render::Format;

#[derive(clap::Args)]
pub struct Doctor {
    /// How to print the checks
    #[arg(short, long, value_name = "FORMAT", value_parser = choices::format(), default_value = "text")]
    output: Format,
    /// Check the Kubernetes cluster of your kubeconfig, in place of this machine
    #[arg(long)]
    cluster: bool,
}

impl From<Doctor> for doctor::Doctor {
    fn from(flags: Doctor) -> Self {
        Self {
            output: flags.output,
            cluster: flags.cluster,
        }
    }
}
