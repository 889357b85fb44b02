//! The flags that pick events out of a history.

use clap::builder::PossibleValuesParser;
use jiff::Timestamp;

use crate::event::Cause;
use crate::format::parse_moment;
use crate::history::query::Filter;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (a NAME may end in *)")]
pub struct Filters {
    /// From this time on: 2h, 7d, 22:51, yesterday, 2026-03-14, "2026-03-14 09:30"
    #[arg(long, value_name = "TIME", value_parser = parse_moment, allow_hyphen_values = true)]
    since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_moment, allow_hyphen_values = true)]
    until: Option<Timestamp>,
    /// A pod: its name, NAMESPACE/NAME, or its UID
    #[arg(long, value_name = "NAME")]
    pod: Option<String>,
    /// A Kubernetes namespace
    #[arg(long, short = 'n', value_name = "NAME")]
    namespace: Option<String>,
    /// A container: its name, in a pod or outside of one, or its id
    #[arg(long, value_name = "NAME")]
    container: Option<String>,
    /// A systemd unit; .service may be left out
    #[arg(long, value_name = "NAME")]
    unit: Option<String>,
    /// A Slurm job: its id, 123_4, 123+1 or its SLUID, and perhaps .STEP
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// The owner of a victim or a job: a name or a uid
    #[arg(long, value_name = "USER")]
    user: Option<String>,
    /// A Ray worker: its actor's class, name or id, its task, or its worker id, job id or pid
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// A machine
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// A diagnosis
    #[arg(long, value_parser = PossibleValuesParser::new(Cause::KNOWN))]
    cause: Option<String>,
}

impl From<Filters> for Filter {
    fn from(flags: Filters) -> Self {
        Self {
            since: flags.since,
            until: flags.until,
            pod: flags.pod,
            namespace: flags.namespace,
            container: flags.container,
            unit: flags.unit,
            job: flags.job,
            user: flags.user,
            uid: None,
            actor: flags.actor,
            node: flags.node,
            cause: flags.cause,
        }
    }
}
