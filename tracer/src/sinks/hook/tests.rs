use std::fs;
use std::path::Path;

use super::*;
use crate::delivery::network::tests::PATIENCE;
use crate::delivery::topics::tests::{kill_in, warning_in};
use crate::event::Event;

/// The script runs in `folder`.
fn hook(folder: &Path, script: &str, limit: Duration) -> Hook {
    let command = format!("sh -c 'cd \"$0\"; {script}' {}", folder.display());
    let program = Program::parse(&command).unwrap();
    Hook::with_time_limit(&program, Topics::of("kill,warning"), limit).unwrap()
}

/// Waits until the hook is done with the event, and says how many were lost.
fn call(hook: &mut Hook, event: Event) -> u64 {
    hook.send(&Outgoing::new(event));
    assert!(hook.queue.wait_until_empty(PATIENCE));
    hook.take_loss().map_or(0, |loss| loss.count)
}

fn wait_until(is_done: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_done() {
        assert!(Instant::now() < deadline, "gave up waiting");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn lines_of(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap_or_default();
    text.lines().map(Into::into).collect()
}

fn has_ended(pid: &String) -> bool {
    !fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_hook_gets_the_event_and_nothing_of_the_environment() {
    let folder = tempfile::tempdir().unwrap();
    let script = "cat >event; cat /proc/$$/environ >environment";
    let event = kill_in("$(reboot)");
    let mut hook = hook(folder.path(), script, PATIENCE);
    assert_eq!(call(&mut hook, event.clone()), 0);
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(read("event"), crate::render::json_line(&event));
    assert_eq!(read("environment"), format!("PATH={}\0", program::PATH));
}

#[test]
fn a_hook_that_fails_is_a_loss() {
    let mut hook = hook("/".as_ref(), "exit 3", PATIENCE);
    assert_eq!(call(&mut hook, kill_in("a")), 1);
}

#[test]
fn a_hook_that_overruns_is_killed_and_is_a_loss() {
    let mut hook = hook("/".as_ref(), "sleep 600", Duration::from_millis(50));
    assert_eq!(call(&mut hook, kill_in("a")), 1);
}

#[test]
fn what_a_hook_leaves_running_ends_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"sleep 600 & echo $! >pids; mkfifo ready
        setsid sh -c "sleep 600 & echo \$! >>pids; echo \$\$ >>pids; : >ready; wait" & cat ready"#;
    let mut hook = hook(folder.path(), script, PATIENCE);
    assert_eq!(call(&mut hook, kill_in("a")), 0);
    let pids = lines_of(&folder.path().join("pids"));
    assert_eq!(pids.iter().map(has_ended).collect::<Vec<_>>(), [true; 3]);
}

#[test]
fn a_hook_ends_even_if_its_supervisor_is_killed() {
    let folder = tempfile::tempdir().unwrap();
    let mut hook = hook(
        folder.path(),
        "echo $$ >pids; kill -9 $PPID; exec sleep 600",
        PATIENCE,
    );
    assert_eq!(call(&mut hook, kill_in("a")), 1);
    wait_until(|| has_ended(&lines_of(&folder.path().join("pids"))[0]));
}

#[test]
fn slow_hooks_leave_room_for_a_kill_and_end_with_the_agent() {
    let folder = tempfile::tempdir().unwrap();
    let script = "grep -q killer && exec touch killed; echo $$ >>pids; exec sleep 600";
    let mut hook = hook(folder.path(), script, 10 * PATIENCE);
    for _ in 0..10 {
        hook.send(&Outgoing::new(warning_in("a", "near_limit")));
    }
    let pids = || lines_of(&folder.path().join("pids"));
    wait_until(|| pids().len() == MAX_RUNNING - 1);
    hook.send(&Outgoing::new(kill_in("a")));
    wait_until(|| folder.path().join("killed").exists());

    hook.close(Instant::now() + PATIENCE).unwrap();
    assert_eq!(hook.take_loss(), Loss::of(Lost::Hook, 10));
    wait_until(|| pids().iter().all(has_ended));
    assert_eq!(pids().len(), MAX_RUNNING - 1);
}

#[test]
fn a_command_is_split_and_not_expanded() {
    let program = Program::parse(r#"echo "a b" $HOME * ; x"#).unwrap();
    assert_eq!(program.arguments, ["a b", "$HOME", "*", ";", "x"]);
    for (command, error) in [
        (" ", "the command is empty"),
        ("echo 'a", "a quote is not closed"),
        ("/etc/passwd", "there is no program /etc/passwd to run"),
    ] {
        assert_eq!(Program::parse(command).unwrap_err().to_string(), error);
    }
}
