//! What must hold for any input. The property tests call these, and so does `cargo xtask fuzz`.

use std::io::Cursor;
use std::sync::LazyLock;

use jiff::tz::TimeZone;

use crate::commands::explain::{Found, Scanner, answer};
use crate::event::Source;
use crate::input::Input;
use crate::platforms::Platforms;
use crate::render::Text;
use crate::sources::kernel_log::Calendar;

const TEXT: Text = Text {
    color: false,
    width: 80,
    zone: TimeZone::UTC,
    with_date_and_node: true,
};

static SCANNER: LazyLock<Scanner> = LazyLock::new(|| {
    Scanner::new(Calendar {
        zone: Some(TimeZone::UTC),
        year: Some(2026),
    })
});

/// Every reader, the diagnosis and the rendering take any text, and none of it reaches a terminal
/// as anything but text.
pub fn log(bytes: &[u8]) {
    let check = |found| {
        let Found::Message(message) = found else {
            return Ok(());
        };
        let incident = &message.incident;
        assert!(!incident.victims.is_empty() || !incident.is_kill() && !incident.is_signal());
        if incident.source == Source::KernelLog && incident.is_kill() {
            assert!(incident.victims[0].facts.tid.is_some());
        }
        assert!((incident.scope.cgroup.as_ref()).is_none_or(|path| path.starts_with('/')));
        let text = TEXT.render(&answer(*message, &SCANNER.platforms, None));
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text:?}"
        );
        Ok(())
    };
    // A refusal is a fine answer.
    let _ = Input::new(Cursor::new(bytes.to_vec())).and_then(|input| SCANNER.scan(input, check));
}

/// Every id comes from the path.
pub fn cgroup_path(bytes: &[u8]) {
    let path = String::from_utf8_lossy(bytes);
    let workload = Platforms::default().place(&path).workload;
    assert!(
        workload
            .container
            .is_none_or(|container| path.contains(&container.id))
    );
    assert!(
        workload
            .systemd
            .is_none_or(|systemd| path.contains(&systemd.unit))
    );
    assert!(
        workload
            .slurm
            .and_then(|job| job.job_id)
            .is_none_or(|id| path.contains(&id.to_string()))
    );
    let dashed = path.replace('_', "-");
    assert!(
        workload
            .kubernetes
            .is_none_or(|pod| dashed.contains(&pod.pod_uid))
    );
}

#[cfg(feature = "fuzz")]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    static TARGET: LazyLock<String> =
        LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap_or_default());
    match TARGET.as_str() {
        "cgroup-path" => cgroup_path(bytes),
        "executable" => drop(crate::sources::stacks::hostile::executable(bytes)),
        _ => log(bytes),
    }
});
