//! The agent under the unit that ships, with all of its restrictions, as users run it.

use crate::lab::Lab;

/// Has the unit write its events where the lab reads them. `environment` holds for every run.
pub fn set_up(lab: &mut Lab, environment: &str) {
    let recording = lab.recording_setting();
    lab.write(
        "/etc/systemd/system/oomwhy.service.d/lab.conf",
        &format!(
            "[Service]\nStandardOutput=append:/run/events\nStandardError=append:/run/agent.log
            Environment=OOMWHY_OUTPUT=json {environment} {recording}"
        ),
    );
}

/// Restarts the agent, unless this build of it already runs with these settings.
pub fn run_agent(lab: &mut Lab, settings: &str) {
    lab.write("/run/settings", settings);
    lab.forget();
    let is_current = "cmp /run/settings /etc/default/oomwhy
        [ /etc/default/oomwhy -nt /usr/local/bin/oomwhy ]; systemctl is-active oomwhy";
    if lab.try_sh(is_current).status != 0 {
        lab.sh("cp /run/settings /etc/default/oomwhy
            unit=/usr/local/share/deploy/systemd/oomwhy.service
            cmp -s $unit /etc/systemd/system/oomwhy.service || { cp $unit /etc/systemd/system; systemctl daemon-reload; }
            systemctl restart oomwhy");
        let start = lab.wait_until("the agent to start", |lab| lab.of_type("start").pop());
        assert_eq!(start["step"], "fentry");
    }
}

pub fn stop_agent(lab: &mut Lab) {
    lab.sh("systemctl stop oomwhy");
    lab.catch_up();
}
