//! Ray's workers, by the titles that they give themselves.

use crate::event::Ray;
use crate::incident::Process;

const COMM_LEN: usize = 15;
const MAX_TITLE_LEN: usize = 256;

pub fn from_title(process: &Process) -> Option<Ray> {
    if let Some(comm @ ("raylet" | "gcs_server")) = process.facts.comm.as_deref() {
        return Some(Ray {
            component: Some(comm.into()),
            ..Ray::default()
        });
    }
    let (title, is_whole) = match (&process.command_line, &process.facts.comm) {
        (Some(line), _) => (line.arguments.iter().next()?, !line.truncated),
        (None, comm) => comm.as_deref().map(|comm| (comm, comm.len() < COMM_LEN))?,
    };
    let title = title.strip_prefix("ray::")?.trim_end();
    let title = title.strip_suffix("()").unwrap_or(title);
    let title = &title[..title.floor_char_boundary(MAX_TITLE_LEN)];
    let mut ray = Ray {
        title: Some(title.into()),
        pid: process.facts.ns_pid,
        ..Ray::default()
    };
    if is_component(title) {
        ray.component = Some(title.into());
    } else if let Some((class, method)) = title.split_once('.')
        && is_identifier(class)
        && (is_identifier(method) || !is_whole)
    {
        ray.actor_class = Some(class.into());
        ray.task = is_whole.then(|| title.into());
    }
    (!title.is_empty()).then_some(ray)
}

fn is_component(title: &str) -> bool {
    // A comm keeps ten bytes after `ray::`.
    const AGENTS: &[&str] = &[
        "DashboardAgent",
        "DashboardA",
        "RuntimeEnvAgent",
        "RuntimeEnv",
    ];
    const IO_WORKERS: &[&str] = &["IDLE_", "SPILL_", "RESTORE_", "DELETE_"];
    title == "IDLE"
        || AGENTS.contains(&title)
        || IO_WORKERS.iter().any(|prefix| title.starts_with(prefix))
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}
