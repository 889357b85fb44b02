//! A SIGKILL, as shells, compilers, launchers and servers report one. None of them knows its sender.

use super::message::{Message, Reader};
use super::text::{Hit, Text, pattern};
use crate::event::Process;
use crate::incident::{COMPILER, DATA_LOADER, LINKER};

pub const READERS: &[Reader] = &[
    Reader {
        anchors: &["nal 9"],
        read: postgres,
    },
    Reader {
        anchors: &["illed", "KILL", "e: -9"],
        read: pytorch,
    },
    Reader {
        anchors: &["illed", "KILL"],
        read: compiler,
    },
    Reader {
        anchors: &["illed"],
        read: shell,
    },
    Reader {
        anchors: &["illed", "KILL", "nal 9"],
        read: launcher,
    },
    Reader {
        anchors: &[
            "e 137", "e: 137", "(137)", "s 137", "s: 137", "r 137", "e -9",
        ],
        read: exit_code,
    },
];

fn sigkill(hit: &Hit, program: Option<&str>) -> Message {
    let victim = Process {
        pid: hit.number("pid"),
        comm: program.map(file_name),
        ..Process::default()
    };
    Message::sigkill(hit, victim).on(hit.get("node"))
}

/// As the kernel would name the process.
fn file_name(path: &str) -> String {
    const COMM_LEN: usize = 15;
    let name = path.rsplit('/').next().unwrap_or(path);
    name[..name.floor_char_boundary(COMM_LEN)].into()
}

fn postgres(text: Text) -> Vec<Message> {
    let deaths = text.all(pattern!(
        r"\(PID (?<pid>\d+)\) was terminated by signal 9\b"
    ));
    let read = |hit: Hit| sigkill(&hit, Some("postgres")).of_runtime("postgres", None);
    deaths.map(read).collect()
}

fn pytorch(text: Text) -> Vec<Message> {
    let ranks = text.all(pattern!(
        r"failed \(exitcode: -9\) local_rank: \d+ \(pid: (?<pid>\d+)\)(?: of binary: (?<program>\S+))?"
    ));
    let summaries = text.all(pattern!(
        r"(?:host\s*: (?<node>\S+) rank\s*:[^\n]*\s+)?exitcode\s*: -9 \(pid: (?<pid>\d+)\)"
    ));
    let spawned = text.all(pattern!(r"process \d+ terminated with signal SIGKILL"));
    let ranks = ranks.chain(summaries).chain(spawned).map(|hit| {
        let advice = "Ask for more RAM, or run fewer ranks on each node: each loads its own copy of \
                      the model and the data. That would be the host's RAM, not the GPU's memory.";
        sigkill(&hit, hit.get("program")).advise("host_memory", advice)
    });
    let workers = text.all(pattern!(
        r"DataLoader worker \(pid (?<pid>\d+)\) is killed by signal: Killed"
    ));
    let workers = workers.map(|hit| sigkill(&hit, None).of_runtime(DATA_LOADER.files[0], None));
    ranks.chain(workers).collect()
}

/// GCC, Clang, rustc and Go, for a compiler or a linker that they started.
fn compiler(text: Text) -> Vec<Message> {
    let named = [
        pattern!(r"Killed (?:signal terminated program|\(program) (?<program>[\w+.-]+)"),
        pattern!(r"(?<program>\bld[\w.]*) terminated with signal 9\b"),
        pattern!(r"unable to execute command: Killed"),
        pattern!(r"exit successfully: `[^\n]*?\b(?<program>rustc) [^\n]*\(signal: 9, SIGKILL"),
        pattern!(r"/(?<program>compile|link|vet): signal: killed"),
    ];
    let read = |hit: Hit| {
        let program = hit.get("program");
        let is_linker = program.is_some_and(|name| name.starts_with("ld") || name == "link");
        let runtime = if is_linker { LINKER } else { COMPILER };
        sigkill(&hit, program).of_runtime(runtime.files[0], None)
    };
    let hits = named.into_iter().flat_map(|pattern| text.all(pattern));
    hits.map(read).collect()
}

fn shell(text: Text) -> Vec<Message> {
    let forms = [
        pattern!(
            r"(?:line \d+:|^\S*sh:|^\[\d+\][+-]?) (?<pid>\d+) [Kk]illed(?:[[:blank:]]+(?:\w+=\S* )*(?<program>[\w./+-]+))?"
        ),
        pattern!(r"^(?:\[\d+\][+-]? Killed|zsh: killed) (?<program>[\w./+-]+)"),
        // After a progress bar, or the step and time that a container's build puts first.
        pattern!(r"(?:^[[:blank:]]*|(?:it/s|s/it)\]|^(?:#\d+ )?\d+\.\d+ |\dZ )Killed[[:blank:]]*$"),
    ];
    let hits = forms.into_iter().flat_map(|pattern| text.all(pattern));
    // A kernel's line that was wrapped can leave the word by itself.
    let hits = hits.filter(|hit| !hit.after(16).has(pattern!(r"\sprocess\b")));
    hits.map(|hit| sigkill(&hit, hit.get("program"))).collect()
}

/// Open MPI, MPICH, Gunicorn, Celery, joblib, npm, Python's subprocess and Go's.
fn launcher(text: Text) -> Vec<Message> {
    let forms = [
        pattern!(r"with PID (?:0|(?<pid>\d+)) on node (?<node>\S+) exited on signal 9\b"),
        pattern!(r"Worker \(pid:(?<pid>\d+)\) was sent SIGKILL"),
        pattern!(r"Worker with pid (?<pid>\d+) was terminated due to signal 9\b"),
        pattern!(
            r"(?:KILLED BY SIGNAL:|EXIT STRING: Killed \(signal|exited prematurely: signal) 9\b"
            r"|exit codes of the workers are \{SIGKILL|died with <Signals\.SIGKILL"
            r"|npm (?:ERR!|error) signal SIGKILL|Command terminated by signal 9\b|^signal: killed[[:blank:]]*$"
        ),
    ];
    let hits = forms.into_iter().flat_map(|pattern| text.all(pattern));
    hits.map(|hit| sigkill(&hit, None)).collect()
}

fn exit_code(text: Text) -> Vec<Message> {
    let codes = text.all(pattern!(
        r"(?:\b(?:[Ee]xit(?:ed with)?|returned a non-zero|return) (?:code|status)(?: is|:)?"
        r"|\] Error|\bexit value) (?:\(137\)|137\b|-9\b)"
    ));
    codes.map(|hit| sigkill(&hit, None)).collect()
}
