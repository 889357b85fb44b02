//! What must hold for any input. The property tests call these, and so does `cargo xtask fuzz`.

use jiff::tz::TimeZone;

use crate::explain::{Found, scan};
use crate::incident::CmdlinePolicy;
use crate::input::Input;
use crate::kernel_log::{Calendar, Finding};
use crate::output::Text;
use crate::workload::{self, Place};

const TEXT: Text = Text {
    color: false,
    width: 80,
    zone: TimeZone::UTC,
    with_date_and_node: true,
};

pub fn log(bytes: &[u8]) {
    let calendar = Calendar {
        zone: Some(TimeZone::UTC),
        year: Some(2026),
    };
    let check = |found| {
        if let Found::Kernel(Finding::Kill(mut incident)) = found {
            assert!(
                incident
                    .victims
                    .first()
                    .is_some_and(|it| it.facts.tid.is_some())
            );
            assert!(
                incident
                    .scope
                    .cgroup
                    .as_ref()
                    .is_none_or(|it| it.starts_with('/'))
            );
            workload::attribute(&mut incident);
            crate::diagnosis::diagnose(&mut incident);
            TEXT.render(&incident.publish(CmdlinePolicy::default()));
        }
        Ok(())
    };
    // A refusal is a fine answer.
    let _ =
        Input::new(std::io::Cursor::new(bytes.to_vec())).and_then(|it| scan(it, &calendar, check));
}

/// Every id comes from the path.
pub fn cgroup_path(bytes: &[u8]) {
    let path = String::from_utf8_lossy(bytes);
    let workload = Place::parse(&path).workload;
    assert!(workload.container.is_none_or(|it| path.contains(&it.id)));
    assert!(workload.systemd.is_none_or(|it| path.contains(&it.unit)));
    assert!(
        workload
            .slurm
            .and_then(|it| it.job_id)
            .is_none_or(|it| path.contains(&it.to_string()))
    );
    let dashed = path.replace('_', "-");
    assert!(
        workload
            .kubernetes
            .is_none_or(|it| dashed.contains(&it.pod_uid))
    );
}

#[cfg(feature = "fuzz")]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    static IS_PATH: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        std::env::var("FUZZ_TARGET").is_ok_and(|it| it == "cgroup-path")
    });
    if *IS_PATH {
        cgroup_path(bytes);
    } else {
        log(bytes);
    }
});
