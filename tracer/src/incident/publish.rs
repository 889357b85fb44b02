//! The last stage: an incident becomes a public event of bounded size.

use super::{Incident, Kind, Process, secrets};
use crate::event::{
    self, Body, Event, Kill, Killer, KillerKind, Signal, Situation, Warning, WarningKind,
};

const MAX_VICTIMS: usize = 4096;
const TOP_CONSUMERS: usize = 10;
/// In a group kill, only this many victims keep a long command line.
const DETAILED_VICTIMS: usize = 16;
const LONG_CMDLINE_BYTES: usize = oomwhy_common::MAX_TEXT;
const SHORT_CMDLINE_BYTES: usize = 256;

/// How much of a command line an event shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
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
        let omitted = self.victims.len().saturating_sub(MAX_VICTIMS) as u64;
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
            diagnosis: self.diagnosis,
        };
        let time_to_limit_ms = match self.kind {
            Kind::Forecast { time_to_limit } => time_to_limit.as_millis().try_into().ok(),
            _ => None,
        };
        let body = match self.kind.public() {
            Public::Signal { may_be_for_memory } => Body::Signal(Box::new(Signal {
                sender: (self.sender).map(|it| it.publish(policy, SHORT_CMDLINE_BYTES)),
                victims,
                victims_omitted: (omitted > 0).then_some(omitted),
                may_be_for_memory: may_be_for_memory.then_some(true),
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
                trigger: (self.trigger).map(|it| it.publish(policy, LONG_CMDLINE_BYTES)),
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
                && let Some(workload) =
                    kill.victims.first().and_then(|it| it.workload.as_ref())
                && let Some(pod) = &workload.kubernetes =>
        {
            event::derive_id(&(&kill.killer.kind, &pod.pod_uid))
        }
        Body::Kill(kill) => {
            let chosen = kill.victims.first();
            let victim = chosen.map(|it| (it.tid, &it.comm, it.anon_rss_bytes, it.file_rss_bytes));
            event::derive_id(&(origin, uptime, victim))
        }
        Body::Warning(warning) => event::derive_id(&(
            origin,
            uptime,
            &warning.kind,
            &warning.situation.scope.cgroup,
        )),
        Body::Signal(signal) => {
            event::derive_id(&(origin, uptime, signal.victims.first().map(|it| it.pid)))
        }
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
        }
    }
}

impl Process {
    fn publish(self, policy: CmdlinePolicy, max_cmdline_bytes: usize) -> event::Process {
        let mut facts = self.facts;
        if let Some(mut line) = self.command_line.filter(|_| policy != CmdlinePolicy::None) {
            // Masking comes first: a cut could hide the end of a URL's credentials.
            if policy == CmdlinePolicy::Masked {
                secrets::mask(&mut line.arguments);
                if let Some(last) = line.arguments.last_mut().filter(|_| line.truncated) {
                    secrets::mask_cut_end(last);
                }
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
