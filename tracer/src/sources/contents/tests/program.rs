//! One of the programs in `tests/runtimes` whose heap is known, as a child of the test.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::event::{Contents, Item, ItemKind};
use crate::sources::contents::process::Target;
use crate::sources::contents::question::read;

/// Bytes by name.
pub type Sizes = BTreeMap<String, u64>;

pub struct Program {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    /// What it printed before it was ready.
    pub printed: Sizes,
}

pub fn command(line: &str) -> Command {
    let folder = std::env::var_os("OOMWHY_HEAPS").expect("run this with `cargo xtask heaps`");
    let mut command = Command::new("env");
    command.args(line.split_whitespace()).current_dir(folder);
    command
}

impl Program {
    pub fn start(line: &str) -> Self {
        eprintln!("{line}");
        let mut command = command(line);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut program = Self {
            child,
            lines,
            printed: Sizes::new(),
        };
        program.printed = program.sizes();
        program
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn target(&self) -> Target {
        Target::open(self.pid(), None).expect("it should be running")
    }

    /// Every program has this word in its data, and none in a name.
    pub fn contents(&self) -> Contents {
        let mut last = None;
        read(&self.target(), |contents, _, _| {
            let json = serde_json::to_string(&contents).unwrap();
            eprintln!("{json}");
            assert!(!json.contains("hunter2"));
            last = Some(contents);
            Some(())
        });
        last.expect("it should have contents")
    }

    /// What it prints once its input has ended.
    pub fn finish(mut self) -> Sizes {
        self.child.stdin = None;
        self.sizes()
    }

    fn sizes(&mut self) -> Sizes {
        let mut sizes = Sizes::new();
        for line in (self.lines.by_ref().map(Result::unwrap)).take_while(|line| line != "ready") {
            let (name, bytes) = line.rsplit_once(' ').unwrap();
            *sizes.entry(name.into()).or_default() += bytes.parse::<u64>().unwrap();
        }
        sizes
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub fn largest<'a>(contents: &'a Contents, kind: &ItemKind) -> &'a Item {
    let item = contents.items.iter().find(|item| item.kind == *kind);
    item.unwrap_or_else(|| panic!("it has no item of the kind {kind:?}"))
}
