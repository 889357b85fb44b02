use std::borrow::Cow;
use std::fmt::{self, Write};

use crate::event::{Constraint, Level, Process, Ray, Scope, Slurm, Workload};

/// Text from an untrusted process. What could move the cursor, start a line or reorder its
/// neighbours is shown as an escape.
#[derive(Debug, Clone, Copy)]
pub struct Harmless<'a>(pub &'a str);

impl Harmless<'_> {
    pub fn must_escape(c: char) -> bool {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

impl fmt::Display for Harmless<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\n' | '\r' | '\t' => write!(f, "{}", c.escape_default()),
            '\0'..='\x7f' if Self::must_escape(c) => write!(f, "\\x{:02x}", u32::from(c)),
            _ if Self::must_escape(c) => write!(f, "{}", c.escape_unicode()),
            _ => f.write_char(c),
        })
    }
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,+%".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}

/// `1 kill`, `2 kills`, `3 processes`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let plural = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{number} {noun}{plural}")
}

/// The shortest name that its owner would know a process by.
pub fn process_name(process: &Process) -> &str {
    let ray = process.workload.as_ref().and_then(|it| it.ray.as_ref());
    let pod = (process.workload.as_ref()).and_then(|it| it.kubernetes.as_ref());
    ray.filter(|ray| ray.component.is_none())
        .and_then(|ray| ray.actor_class.as_deref().or(ray.title.as_deref()))
        .or(process.comm.as_deref())
        // An eviction names containers, and no process.
        .or(pod.and_then(|it| it.container.as_deref()))
        .unwrap_or("an unnamed process")
}

/// Where a process runs, innermost first: `pod ml/worker-9w5p5`, `Slurm job 42, step 0`.
pub fn workload_name(workload: &Workload) -> Option<String> {
    let pod = workload
        .kubernetes
        .as_ref()
        .map(|pod| match (&pod.namespace, &pod.pod) {
            (Some(namespace), Some(name)) => format!("pod {namespace}/{name}"),
            _ => format!("pod {}", pod.pod_uid),
        });
    let container = || {
        let container = workload.container.as_ref()?;
        Some(format!("container {:.12}", container.id))
    };
    let job = workload.slurm.as_ref().map(job_name);
    let layers: Vec<_> = pod.or_else(container).into_iter().chain(job).collect();
    if layers.is_empty() {
        return workload
            .systemd
            .as_ref()
            .map(|it| format!("unit {}", it.unit));
    }
    Some(layers.join(" in "))
}

/// Whose limit it is: `the container`, `all pods together`.
pub fn scope_name(scope: &Scope) -> &'static str {
    match scope.level {
        _ if scope.container.is_some() => "the container",
        Some(Level::Container) => "the container",
        Some(Level::Pod) => "the pod",
        Some(Level::AllPods) => "all pods together",
        Some(Level::SlurmStep) => "the step",
        Some(Level::SlurmJob) => "the job",
        Some(Level::Unit) => "the unit",
        Some(Level::Cgroup) => "the cgroup",
        Some(Level::Node) => "the node",
        Some(Level::Numa) => "the allowed NUMA nodes",
        _ if scope.constraint == Some(Constraint::Memcg) => "a cgroup",
        _ => "something",
    }
}

fn job_name(job: &Slurm) -> String {
    let mut id = job.typed_id();
    // An array's ids are the job's own claim, and the raw id is not.
    if let Some(raw) = job.job_id.filter(|raw| raw.to_string() != id) {
        id = format!("{id} (id {raw})");
    }
    match &job.step {
        Some(step) => format!("Slurm job {id}, step {step}"),
        None => format!("Slurm job {id}"),
    }
}

impl fmt::Display for Ray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = self.title.as_deref().unwrap_or_default();
        match (&self.component, &self.actor_class, &self.task) {
            (Some(component), ..) if component == "IDLE" => f.write_str("an idle Ray worker"),
            (Some(component), ..) => write!(f, "Ray's {component}"),
            (None, Some(class), task) => write!(f, "Ray actor {}", task.as_ref().unwrap_or(class)),
            (None, None, Some(task)) => write!(f, "Ray task {task}"),
            (None, None, None) => write!(f, "Ray worker {title}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_text_is_escaped() {
        let shown = Harmless("a\x1b[2J\n\u{9b}\u{202e}é").to_string();
        assert_eq!(shown, r"a\x1b[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn shell_words_stay_one_word() {
        assert_eq!(shell_word("app@1.service"), "app@1.service");
        assert_eq!(shell_word("a'; $(b)"), r"'a'\''; $(b)'");
        assert_eq!(shell_word(""), "''");
    }
}
