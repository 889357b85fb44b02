//! The last stage: an incident becomes a public event of bounded size.

use super::size::{DETAILED_VICTIMS, SHORT_CMDLINE_BYTES, TOP_CONSUMERS};
use super::{Incident, Kind, MAX_VICTIMS, Process, secrets};
use crate::event::{
    self, Body, Event, Kill, Killer, KillerKind, Signal, Situation, Warning, WarningKind,
};
use crate::format::millis;

const LONG_CMDLINE_BYTES: usize = oomwhy_common::MAX_TEXT;

/// How much of a command line an event shows.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum CmdlinePolicy {
    /// Leave command lines out
    None,
    /// Mask passwords, tokens and credentials in URLs
    #[default]
    Masked,
    /// Show them as they are
    Full,
}

impl Incident {
    pub fn publish(self, policy: CmdlinePolicy) -> Event {
        let omitted = self.victims_omitted + self.victims.len().saturating_sub(MAX_VICTIMS) as u64;
        let victims = (self.victims.into_iter().take(MAX_VICTIMS).enumerate())
            .map(|(index, victim)| match index {
                ..DETAILED_VICTIMS => victim.publish(policy, LONG_CMDLINE_BYTES),
                _ => victim.publish(policy, SHORT_CMDLINE_BYTES),
            })
            .collect();
        let situation = Situation {
            scope: self.scope,
            top_consumers: (self.consumers.into_iter().take(TOP_CONSUMERS))
                .map(|consumer| consumer.publish(policy, SHORT_CMDLINE_BYTES))
                .collect(),
            memory: self.memory,
            timeline: self.timeline,
            heap: self.own_limit.map(|own| own.heap),
            allocations: self.allocations,
            contents: self.contents,
            diagnosis: self.diagnosis,
            ..Situation::default()
        };
        let time_to_limit_ms = match self.kind {
            Kind::Forecast { time_to_limit } => Some(millis(time_to_limit)),
            _ => None,
        };
        let body = match self.kind.public() {
            Public::Signal { may_be_for_memory } => Body::Signal(Box::new(Signal {
                sender: (self.sender).map(|sender| sender.publish(policy, SHORT_CMDLINE_BYTES)),
                victims,
                victims_omitted: (omitted > 0).then_some(omitted),
                may_be_for_memory: may_be_for_memory.then_some(true),
                diagnosis: situation.diagnosis,
            })),
            Public::Kill(kind, forced) => Body::Kill(Box::new(Kill {
                killer: Killer {
                    kind,
                    forced,
                    threshold_bytes: self.threshold_bytes,
                },
                victims,
                victims_omitted: (omitted > 0).then_some(omitted),
                recovered: self.is_recovered.then_some(true),
                trigger: (self.trigger).map(|trigger| trigger.publish(policy, LONG_CMDLINE_BYTES)),
                situation,
            })),
            Public::Warning(kind) => Body::Warning(Box::new(Warning {
                kind,
                workload: self.workload,
                time_to_limit_ms,
                victims,
                situation,
            })),
        };
        Event {
            schema: event::SCHEMA_VERSION,
            id: identify(&self.origin, self.uptime, &body),
            origin: self.origin,
            source: self.source,
            body,
        }
    }
}

/// The id leaves out what `--cmdline`, wording or a later release could change.
fn identify(origin: &event::Origin, uptime: Option<std::time::Duration>, body: &Body) -> String {
    match body {
        // A pod is evicted once, whichever agent learns of it and when.
        Body::Kill(kill)
            if kill.killer.kind == KillerKind::Kubelet
                && let Some(workload) = kill
                    .victims
                    .first()
                    .and_then(|victim| victim.workload.as_ref())
                && let Some(pod) = &workload.kubernetes =>
        {
            event::derive_id(&(&kill.killer.kind, &pod.pod_uid))
        }
        Body::Kill(kill) => {
            let chosen = kill.victims.first();
            let victim = chosen.map(|victim| {
                (
                    victim.tid,
                    &victim.comm,
                    victim.anon_rss_bytes,
                    victim.file_rss_bytes,
                )
            });
            event::derive_id(&(origin, uptime, victim))
        }
        Body::Warning(warning) => event::derive_id(&(
            origin,
            uptime,
            &warning.kind,
            &warning.situation.scope.cgroup,
        )),
        Body::Signal(signal) => event::derive_id(&(
            origin,
            uptime,
            signal.victims.first().map(|victim| victim.pid),
        )),
        _ => event::derive_id(&(origin, uptime, body)),
    }
}

enum Public {
    /// And whether it was forced.
    Kill(KillerKind, Option<bool>),
    Signal {
        may_be_for_memory: bool,
    },
    Warning(WarningKind),
}

impl Kind {
    fn public(self) -> Public {
        match self {
            Self::Kill(kind) => Public::Kill(kind, None),
            Self::ForcedKill => Public::Kill(KillerKind::Kernel, Some(true)),
            Self::Signal { may_be_for_memory } => Public::Signal { may_be_for_memory },
            Self::NearLimit => Public::Warning(WarningKind::NearLimit),
            Self::Forecast { .. } => Public::Warning(WarningKind::Forecast),
            Self::Stalled(_) => Public::Warning(WarningKind::Stalled),
            Self::StuckVictim { .. } => Public::Warning(WarningKind::StuckVictim),
            Self::Failure(kind) => Public::Warning(kind),
        }
    }
}

impl Process {
    pub fn publish(self, policy: CmdlinePolicy, max_cmdline_bytes: usize) -> event::Process {
        let mut facts = self.facts;
        if let Some(mut line) = self.command_line.filter(|_| policy != CmdlinePolicy::None) {
            // Masking comes first: a cut could hide the end of a URL's credentials.
            if policy == CmdlinePolicy::Masked {
                let mut arguments: Vec<_> = line.arguments.iter().map(String::from).collect();
                secrets::mask(&mut arguments);
                if let Some(last) = arguments.last_mut().filter(|_| line.truncated) {
                    secrets::mask_cut_end(last);
                }
                line.arguments = arguments.into_iter().collect();
            }
            line.truncate(max_cmdline_bytes);
            facts.cmdline = Some(line.arguments);
            facts.cmdline_truncated = Some(line.truncated);
        } else {
            facts.cmdline_age_ms = None;
        }
        facts
    }
}
