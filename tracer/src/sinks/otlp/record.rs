//! An event as a log record, under OpenTelemetry's names. The body is its JSON line.

use jiff::Timestamp;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};
use opentelemetry_proto::tonic::resource::v1::Resource;

use crate::delivery::View;
use crate::event::{Body, Situation, Workload};

/// The owners that have a `k8s.KIND.name` attribute.
const STANDARD_OWNERS: &[&str] = &[
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "CronJob",
];

#[derive(Default)]
struct Attributes(Vec<KeyValue>);

impl Attributes {
    fn add(&mut self, key: &str, value: Option<Value>) {
        self.0.extend(value.map(|value| KeyValue {
            key: key.into(),
            value: Some(AnyValue { value: Some(value) }),
            ..KeyValue::default()
        }));
    }

    fn text(&mut self, key: &str, text: Option<impl ToString>) {
        self.add(key, text.map(|text| Value::StringValue(text.to_string())));
    }

    fn number(&mut self, key: &str, number: Option<impl TryInto<i64>>) {
        self.add(
            key,
            number
                .and_then(|number| number.try_into().ok())
                .map(Value::IntValue),
        );
    }
}

pub fn request(view: &View, cluster_name: Option<&str>) -> ExportLogsServiceRequest {
    let event = &view.event;
    let (mut resource, mut attributes) = (Attributes::default(), Attributes::default());
    resource.text("service.name", Some("oomwhy"));
    resource.text("host.name", event.origin.node.as_ref());
    resource.text("k8s.cluster.name", cluster_name);
    attributes.text("log.record.uid", Some(&event.id));

    let (name, severity, workload) = match &event.body {
        Body::Kill(kill) => {
            attributes.text("oomwhy.killer", Some(&kill.killer.kind));
            add_situation(&mut attributes, &kill.situation);
            let victim = kill.victims.first();
            attributes.number("process.pid", victim.and_then(|victim| victim.pid));
            attributes.number("process.vpid", victim.and_then(|victim| victim.ns_pid));
            attributes.number("process.user.id", victim.and_then(|victim| victim.uid));
            attributes.text(
                "process.linux.cgroup",
                victim.and_then(|victim| victim.cgroup.as_ref()),
            );
            (
                "kill",
                SeverityNumber::Error,
                victim.and_then(|victim| victim.workload.as_ref()),
            )
        }
        Body::Warning(warning) => {
            attributes.text("oomwhy.warning", Some(&warning.kind));
            add_situation(&mut attributes, &warning.situation);
            ("warning", SeverityNumber::Warn, warning.workload.as_ref())
        }
        Body::Summary(summary) => ("summary", SeverityNumber::Info, summary.workload.as_ref()),
        Body::Signal(signal) => (
            "signal",
            SeverityNumber::Info,
            signal
                .victims
                .first()
                .and_then(|victim| victim.workload.as_ref()),
        ),
        Body::Loss(_) => ("loss", SeverityNumber::Warn, None),
        Body::Start(_) => ("start", SeverityNumber::Info, None),
        Body::Stop(_) => ("stop", SeverityNumber::Info, None),
        Body::Heartbeat(_) => ("heartbeat", SeverityNumber::Info, None),
        // Neither `usage` nor `size` is sent to a sink.
        Body::Usage(_) | Body::Size(_) | Body::Unknown => ("unknown", SeverityNumber::Info, None),
    };
    if let Some(workload) = workload {
        add_workload(&mut resource, workload, event.origin.node.as_ref());
    }

    let nanoseconds = |time: Timestamp| time.as_nanosecond().try_into().unwrap_or(0);
    let record = LogRecord {
        time_unix_nano: event.origin.time.map_or(0, nanoseconds),
        observed_time_unix_nano: nanoseconds(Timestamp::now()),
        event_name: format!("oomwhy.{name}"),
        severity_number: severity.into(),
        severity_text: severity.as_str_name().replace("SEVERITY_NUMBER_", ""),
        body: Some(AnyValue {
            value: Some(Value::StringValue(
                String::from_utf8_lossy(&view.json()).trim_end().into(),
            )),
        }),
        attributes: attributes.0,
        ..LogRecord::default()
    };
    let scope = InstrumentationScope {
        name: "oomwhy".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..InstrumentationScope::default()
    };
    ExportLogsServiceRequest {
        resource_logs: vec![ResourceLogs {
            resource: Some(Resource {
                attributes: resource.0,
                ..Resource::default()
            }),
            scope_logs: vec![ScopeLogs {
                scope: Some(scope),
                log_records: vec![record],
                ..ScopeLogs::default()
            }],
            ..ResourceLogs::default()
        }],
    }
}

fn add_situation(attributes: &mut Attributes, situation: &Situation) {
    attributes.text("oomwhy.level", situation.scope.level.as_ref());
    attributes.number("oomwhy.limit_bytes", situation.scope.limit_bytes);
    if let Some(diagnosis) = &situation.diagnosis {
        attributes.text("oomwhy.cause", Some(&diagnosis.cause));
        attributes.text("oomwhy.summary", Some(&diagnosis.summary));
        attributes.text(
            "oomwhy.advice",
            diagnosis.advice.first().map(|advice| &advice.text),
        );
    }
}

/// On the resource, which is what log stores index and route by.
fn add_workload(resource: &mut Attributes, workload: &Workload, node: Option<&String>) {
    if let Some(pod) = &workload.kubernetes {
        resource.text("k8s.node.name", node);
        resource.text("k8s.namespace.name", pod.namespace.as_ref());
        resource.text("k8s.pod.name", pod.pod.as_ref());
        resource.text("k8s.pod.uid", Some(&pod.pod_uid));
        resource.text("k8s.container.name", pod.container.as_ref());
        resource.number("k8s.container.restart_count", pod.restart_count);
        if let Some(owner) = pod
            .owner
            .as_ref()
            .filter(|owner| STANDARD_OWNERS.contains(&owner.kind.as_str()))
        {
            resource.text(
                &format!("k8s.{}.name", owner.kind.to_lowercase()),
                Some(&owner.name),
            );
        }
    }
    if let Some(container) = &workload.container {
        resource.text("container.id", Some(&container.id));
        resource.text("container.name", container.name.as_ref());
        resource.text("container.runtime.name", container.runtime.as_ref());
        resource.text(
            "container.image.name",
            container.image.as_deref().map(image_name),
        );
    }
    if let Some(job) = &workload.slurm {
        resource.number("slurm.job.id", job.job_id);
        resource.text("slurm.job.user", job.user.as_ref());
    }
    resource.text(
        "systemd.unit.name",
        workload.systemd.as_ref().map(|systemd| &systemd.unit),
    );
}

/// Without its tag and digest.
fn image_name(image: &str) -> &str {
    let image = image.split_once('@').map_or(image, |(name, _)| name);
    image
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(image, |(name, _)| name)
}
