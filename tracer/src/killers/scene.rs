//! The kernel says which limit it killed for, and who else was there. Other killers leave that to
//! be worked out.

use crate::event::{Constraint, KillerKind, Point};
use crate::host::{Cgroup, Hierarchy, Procfs};
use crate::incident::{Incident, Kind, MAX_CONSUMERS};
use crate::sampler::{History, ScopeId, Subject};
use crate::words::GIB;

/// An older Ray rounds its figures to hundredths of a GiB.
const RAYS_ROUNDING: u64 = GIB / 100;
/// systemd-oomd does not say why it killed. A scope that was this full is taken for the reason.
const FULL_PERCENT: u64 = 90;

/// Adds the scope and its consumers to a kill by Ray, earlyoom or systemd-oomd.
pub fn reconstruct(kill: &mut Incident, procfs: &Procfs, history: &History) {
    let (Kind::Kill(killer), Some(time)) = (kill.kind.clone(), kill.uptime) else {
        return;
    };
    let Some(victim) = kill.victims.first().filter(|it| it.signalled.is_some()) else {
        return;
    };
    let hierarchy = Hierarchy::find(procfs);
    let enclosing = (hierarchy.as_ref().zip(victim.facts.cgroup.as_ref()))
        .map(|(hierarchy, path)| hierarchy.enclosing(path));
    let node_bytes = procfs.node_memory().map(|it| it.total);
    // Innermost first, each with its lower limit.
    let cgroups = enclosing.into_iter().flatten().map(|it| {
        let limits = it.limits();
        let limit = match killer {
            KillerKind::Ray => limits.max,
            _ => limits.max.into_iter().chain(limits.high).min(),
        };
        (Subject::Cgroup(it), limit)
    });
    let mut scopes = cgroups.chain([(Subject::Node, node_bytes)]);
    // Pressure comes from evicting cache at a limit, while a node's cache is always full.
    let usage = |id| match (id, history.last_before(id, time)?) {
        (ScopeId::Node, point) => point.working_set_bytes,
        (_, point) => Some(point.usage_bytes),
    };
    let found = scopes.find(|(subject, limit)| match killer {
        KillerKind::Ray => (limit.zip(kill.scope.limit_bytes))
            .is_some_and(|(limit, rays)| limit.abs_diff(rays) <= RAYS_ROUNDING),
        KillerKind::SystemdOomd => limit
            .zip(usage(subject.id()))
            .is_some_and(|(limit, used)| used >= limit / 100 * FULL_PERCENT),
        _ => subject.id() == ScopeId::Node,
    });
    // Ray counts no page cache either.
    kill.timeline
        .extend(kill.scope.usage_bytes.map(Point::at_kill));
    let Some((subject, _)) = found else { return };
    match &subject {
        Subject::Cgroup(cgroup) => set_cgroup(kill, cgroup, hierarchy.as_ref()),
        _ => kill.scope.constraint = Some(Constraint::Global),
    }
    add_consumers(kill, &subject, procfs, hierarchy.as_ref());
}

fn set_cgroup(kill: &mut Incident, cgroup: &Cgroup, hierarchy: Option<&Hierarchy>) {
    let (scope, limits) = (&mut kill.scope, cgroup.limits());
    scope.constraint = Some(Constraint::Memcg);
    scope.cgroup = hierarchy.and_then(|it| it.host_path(cgroup));
    (scope.limit_bytes, scope.high_bytes) = (limits.max, limits.high);
    kill.cgroup_id = Some(cgroup.id);
}

/// The victims as they were when signalled, and the others as they are a moment later.
fn add_consumers(
    kill: &mut Incident,
    subject: &Subject,
    procfs: &Procfs,
    hierarchy: Option<&Hierarchy>,
) {
    subject.add_consumers(procfs, hierarchy, kill);
    // The total lacks the victims, or has what is left of them.
    kill.process_anon_bytes = None;
    let (victims, consumers) = (&kill.victims, &mut kill.consumers);
    consumers.retain(|it| {
        victims
            .iter()
            .all(|victim| victim.facts.pid != it.facts.pid)
    });
    consumers.extend(victims.iter().take(MAX_CONSUMERS).cloned());
    kill.sort_consumers();
    kill.consumers.truncate(MAX_CONSUMERS);
}
