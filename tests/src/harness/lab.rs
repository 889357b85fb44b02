//! What a scenario works with: a guest with the agent running, and what both have said since the
//! scenario began. Its methods panic, as assertions do.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::checks::{self, Schema};
use crate::explained;
use crate::machine::{Guest, Machine, Output};
use crate::recorder::{self, Recorder, Truth};

/// Only a failure waits this long. On a loaded host, the agent can take a minute to start.
const TIMEOUT: Duration = Duration::from_mins(3);
const SYSTEM_TIMEOUT: Duration = Duration::from_mins(9);
const POLL: Duration = Duration::from_millis(150);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// Real systems are slow under emulation, and looking often makes them slower.
const SYSTEM_SLOWNESS: u32 = 12;

pub struct Lab<'a> {
    pub guest: &'a Guest,
    pub machine: Machine,
    schema: &'a Schema,
    /// The command that the running agent was started with.
    agent: Option<String>,
    /// How much of the agent's output has been read.
    read_bytes: usize,
    /// How much of the kernel's log has been read, in a guest where it is never cleared.
    read_log_lines: usize,
    pub events: Vec<Value>,
    pub kernel_log: String,
    pub recorder: Recorder,
}

impl<'a> Lab<'a> {
    /// The agent's usual command line.
    pub const TRACE: &'static str = "oomwhy trace -o json";

    pub fn new(guest: &'a Guest, machine: Machine, schema: &'a Schema) -> Self {
        Self {
            guest,
            machine,
            schema,
            agent: None,
            read_bytes: 0,
            read_log_lines: 0,
            events: Vec::new(),
            kernel_log: String::new(),
            recorder: Recorder::default(),
        }
    }

    /// Runs a script with `sh -e`. `$CG` is the root of the memory cgroups.
    #[track_caller]
    pub fn try_sh(&mut self, script: &str) -> Output {
        let root = if self.guest.is_v1() {
            "/sys/fs/cgroup/memory"
        } else {
            "/sys/fs/cgroup"
        };
        let attach = if self.guest.uses_kprobes() {
            "kprobe"
        } else {
            "auto"
        };
        let stacks = if self.guest.samples_stacks() {
            ""
        } else {
            "OOMWHY_STACKS=off"
        };
        let recording = self.recording_setting();
        let script =
            format!("export CG={root} OOMWHY_ATTACH={attach} {stacks} {recording}\n{script}");
        self.machine
            .run(&script)
            .unwrap_or_else(|error| panic!("{error:#}\nwhile running {script}"))
    }

    /// For the environment of an agent.
    pub fn recording_setting(&self) -> String {
        format!("{}={}", recorder::VARIABLE, self.recorder.is_on)
    }

    /// Notes what is true of an event, for its recording.
    pub fn prove(&mut self, event: &Value, truth: &Truth) {
        self.recorder.note(event, truth);
    }

    /// Asserts the cause that the scenario was written to have.
    #[track_caller]
    pub fn assert_cause(&mut self, event: &Value, cause: &str) {
        assert_eq!(
            event["diagnosis"]["cause"], cause,
            "{:#}",
            event["diagnosis"]
        );
        self.prove(event, &Truth::Cause(cause));
    }

    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.try_sh(script);
        assert_eq!(status, 0, "this failed: {script}\n{stdout}{stderr}");
        stdout
    }

    /// Runs a script that prints a number.
    #[track_caller]
    pub fn number(&mut self, script: &str) -> u64 {
        let text = self.sh(script);
        text.trim()
            .parse()
            .unwrap_or_else(|_| panic!("`{script}` printed {text:?}"))
    }

    /// Makes a cgroup and its ancestors. `limit` is a size, or `max`.
    #[track_caller]
    pub fn cgroup(&mut self, path: &str, limit: &str) {
        let (enable, file, limit) = match (self.guest.is_v1(), limit) {
            (true, "max") => (":", "memory.limit_in_bytes", "-1"),
            (true, _) => (":", "memory.limit_in_bytes", limit),
            (false, _) => ("echo +memory >cgroup.subtree_control", "memory.max", limit),
        };
        let names = path.replace('/', " ");
        self.sh(&format!("cd $CG; for name in {names}; do {enable}; mkdir -p $name; cd $name; done; echo {limit} >{file}"));
    }

    /// Runs `hog` to its end, which is often a kill.
    #[track_caller]
    pub fn hog(&mut self, steps: &str) {
        self.sh(&format!("hog {steps} || [ $? -gt 128 ]"));
    }

    /// Starts `hog`, and returns its pid once it has reached the step `ready`.
    #[track_caller]
    pub fn spawn(&mut self, steps: &str) -> u64 {
        let pids = self.sh(&format!("echo $(hog {steps} &)"));
        let first = pids
            .split_whitespace()
            .filter_map(|pid| pid.parse().ok())
            .min();
        first.unwrap_or_else(|| panic!("`hog {steps}` never got ready"))
    }

    /// Replaces the agent with `command`, which prints JSON, and returns its `start` event.
    #[track_caller]
    pub fn start_agent(&mut self, command: &str) -> Value {
        self.stop_agent();
        let seen = self.events.len();
        self.sh(&format!(
            "hog adj=-1000 exec {command} >>/run/events 2>>/run/agent.log & echo $! >/run/agent.pid"
        ));
        self.agent = Some(command.into());
        self.wait_until("the agent to start", |lab| {
            lab.events[seen..]
                .iter()
                .find(|event| event["type"] == "start")
                .cloned()
        })
    }

    /// Sends the agent SIGTERM, and waits for its end.
    #[track_caller]
    pub fn stop_agent(&mut self) {
        if self.agent.take().is_some() {
            self.sh("pid=$(cat /run/agent.pid); kill $pid && kill -CONT $pid || :; while [ -e /proc/$pid ]; do sleep 0.1; done");
            self.catch_up();
        }
    }

    /// Takes in the new events, each checked against the schema, and the kernel's new lines.
    #[track_caller]
    pub fn catch_up(&mut self) {
        // An agent in a pod reads the log with syslog(2), from which `dmesg -c` would hide it.
        let dmesg = if self.guest.runs_systems() {
            format!("dmesg | tail -n +{}", self.read_log_lines + 1)
        } else {
            "dmesg -c".into()
        };
        let script = format!(
            ": >>/run/events; tail -c +{} /run/events; {dmesg} >&2",
            self.read_bytes + 1
        );
        let output = self.try_sh(&script);
        self.kernel_log += &output.stderr;
        self.read_log_lines += output.stderr.lines().count();
        let whole_lines = &output.stdout[..output.stdout.rfind('\n').map_or(0, |end| end + 1)];
        self.read_bytes += whole_lines.len();
        let events = self.parse_events(whole_lines);
        self.events.extend(events);
    }

    #[track_caller]
    pub fn parse_events(&self, lines: &str) -> Vec<Value> {
        lines.lines().map(|line| self.schema.parse(line)).collect()
    }

    /// Catches up until `found` gives something.
    #[track_caller]
    pub fn wait_until<T>(
        &mut self,
        what: &str,
        mut found: impl FnMut(&mut Self) -> Option<T>,
    ) -> T {
        let (slowness, timeout) = if self.guest.runs_systems() {
            (SYSTEM_SLOWNESS, SYSTEM_TIMEOUT)
        } else {
            (1, TIMEOUT)
        };
        let began = Instant::now();
        loop {
            self.catch_up();
            if let Some(value) = found(self) {
                return value;
            }
            assert!(began.elapsed() < timeout, "gave up waiting for {what}");
            // Looking costs the guest CPU time, so a long wait looks less often.
            thread::sleep((began.elapsed() / 8).clamp(POLL * slowness, SLOWEST_POLL));
        }
    }

    /// Runs a script until it succeeds, and returns what it printed then.
    #[track_caller]
    pub fn wait_for(&mut self, script: &str) -> String {
        self.wait_until(&format!("this to succeed: {script}"), |lab| {
            let output = lab.try_sh(script);
            (output.status == 0).then_some(output.stdout)
        })
    }

    /// Waits until a process is blocked by a frozen filesystem. Its state can't tell: it is `D` for
    /// a moment in many other places, such as on joining a cgroup.
    #[track_caller]
    pub fn wait_until_blocked(&mut self, pid: u64) {
        self.wait_for(&format!(
            "grep mnt_want_write /proc/{pid}/stack && grep ') D ' /proc/{pid}/stat"
        ));
    }

    /// For a workload whose shape in time matters. If the host stalls the guest meanwhile, the
    /// workload did not have the shape that was meant, so `trial` runs again, with its next number.
    /// It must leave its assertions to the caller.
    #[track_caller]
    pub fn without_a_stall<T>(&mut self, mut trial: impl FnMut(&mut Self, u32) -> T) -> T {
        let mut number = 0;
        self.wait_until("a trial that the host does not stall", |lab| {
            number += 1;
            lab.sh("rm -f /tmp/stalled");
            let watcher = lab.spawn("ready note-stall=/tmp/stalled");
            let outcome = trial(lab, number);
            // It notices a stall when it next wakes, and then ends.
            let script = format!("sleep 0.2; kill {watcher} || :; test -e /tmp/stalled");
            (lab.try_sh(&script).status != 0).then_some(outcome)
        })
    }

    /// Writes a file in the guest, and the folders above it.
    #[track_caller]
    pub fn write(&mut self, path: &str, text: &str) {
        let text = text.trim_end_matches('\n');
        self.sh(&format!(
            "mkdir -p $(dirname {path}); cat >{path} <<'END OF FILE'\n{text}\nEND OF FILE"
        ));
    }

    /// The events of one `type` so far, less any that an agent recovered from earlier scenarios.
    pub fn of_type(&self, name: &str) -> Vec<Value> {
        self.events
            .iter()
            .filter(|event| event["type"] == name && event["recovered"] != true)
            .cloned()
            .collect()
    }

    /// The kills so far, once their victims are exactly those in the kernel's log.
    #[track_caller]
    pub fn kills(&mut self) -> Vec<Value> {
        self.wait_until("the victims to equal those in the kernel's log", |lab| {
            let kills = lab.of_type("kill");
            let reported = checks::reported_victims(&kills);
            let distinct: BTreeSet<_> = reported.iter().copied().collect();
            assert_eq!(
                reported.len(),
                distinct.len(),
                "a victim was reported twice"
            );
            (distinct == checks::logged_victims(&lab.kernel_log)).then_some(kills)
        })
    }

    /// Waits for the first kill. The kernel sometimes adds a second, which is no fault of the agent's.
    #[track_caller]
    pub fn kill(&mut self) -> Value {
        self.wait_until("a kill", |lab| lab.of_type("kill").pop());
        self.kills().swap_remove(0)
    }

    /// Waits for the first event of a `type` whose limit is that of the cgroup at `path`.
    #[track_caller]
    pub fn first_in(&mut self, name: &str, path: &str) -> Value {
        self.wait_until(&format!("a {name} in {path}"), |lab| {
            lab.all_in(name, path).into_iter().next()
        })
    }

    pub fn all_in(&self, name: &str, path: &str) -> Vec<Value> {
        let is_there = |event: &Value| event["scope"]["cgroup"] == format!("/{path}");
        self.of_type(name).into_iter().filter(is_there).collect()
    }

    /// Readies the guest for a scenario.
    pub fn begin(&mut self) {
        if self.agent.as_deref() != Some(Self::TRACE) {
            self.start_agent(Self::TRACE);
        }
        self.forget();
    }

    /// Forgets the events and the kernel's lines so far.
    pub fn forget(&mut self) {
        self.catch_up();
        self.events.clear();
        self.kernel_log.clear();
    }

    /// Makes the checks that hold for every scenario, and removes what it left.
    pub fn end(&mut self) {
        self.sh(include_str!("clean_up.sh"));
        if self.agent.is_some() {
            self.kills();
        }
        let explained = self.parse_events(&explained::explain(&self.kernel_log));
        explained::assert_agreement(&explained, &self.of_type("kill"), &self.kernel_log);
    }

    /// Pulls the plug, and boots again from the same disk, with no agent.
    pub fn cut_power(&mut self) {
        self.machine.cut_power().expect("a second boot");
        (self.agent, self.read_bytes) = (None, 0);
    }
}
