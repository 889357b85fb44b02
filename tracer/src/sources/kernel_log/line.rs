//! One line of a report, behind any prefix.
//!
//! Names and cgroup paths are anybody's to choose, so the leftmost keyword decides what a line is,
//! and a field that follows a name is looked for from the right.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::COMM_LEN;
use super::cursor::{Cursor, size_after};
use super::table::{Columns, RowText};
use crate::event::Constraint;
use crate::incident::{PageRequest, Zones};

const INVOKED: &str = "invoked oom-killer";
const MAX_NUMA_NODES: u32 = 1024;

#[derive(Debug, Clone, PartialEq)]
pub enum Line<'a> {
    /// The trigger's name is the end of the prefix.
    Invoked {
        is_forced: bool,
        has_no_nodemask: bool,
        request: Option<PageRequest>,
    },
    /// An allocation failed, and nothing is killed for it. The prefix ends with a name and a colon.
    Failed(PageRequest),
    /// Before 5.0, when the trigger may use every NUMA node.
    RootCpuset {
        is_one_node: bool,
    },
    /// The head of the trigger's stack. `rest` starts with its name.
    Running {
        pid: u32,
        rest: &'a str,
    },
    /// Before 5.0.
    TaskIn {
        task_cgroup: &'a str,
        limit_cgroup: Option<&'a str>,
    },
    Counter(Counter, Usage),
    StatsFor {
        cgroup: &'a str,
        figures: &'a str,
    },
    MemInfo,
    Heading(Columns),
    Row(RowText<'a>),
    Chosen(Chosen),
    /// Before 5.1: this process dies, or a child of it.
    Condemned(Death),
    Killed(Death),
    SharedMemory(Death),
    Group(&'a str),
    Reaped(Death),
    Ended(Ending),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    NobodyKillable,
    Panic { by_setting: bool },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Counter {
    Memory,
    MemoryAndSwap,
    Swap,
    Kernel,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Usage {
    pub bytes: u64,
    pub limit: Option<u64>,
}

/// The `oom-kill:` line.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Chosen {
    pub constraint: Option<Constraint>,
    pub numa_nodes: Option<Vec<u32>>,
    pub limit_cgroup: Option<String>,
    pub task_cgroup: Option<String>,
    pub task: Option<Death>,
}

/// A process that a line names as dead or about to die.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Death {
    pub pid: u32,
    pub comm: Option<String>,
    /// Whether the line blames a cgroup's limit, if it says.
    pub is_memcg: Option<bool>,
    pub uid: Option<u32>,
    pub total_vm: Option<u64>,
    pub anon_rss: Option<u64>,
    pub file_rss: Option<u64>,
    pub shmem_rss: Option<u64>,
    pub oom_score_adj: Option<i32>,
}

/// Reads what follows a keyword.
type LineReader = for<'a> fn(Cursor<'a>) -> Option<Line<'a>>;

const KEYWORDS: &[(&str, LineReader)] = &[
    (INVOKED, invoked),
    ("page allocation failure", |cursor| {
        page_request(cursor.0).map(Line::Failed)
    }),
    ("cpuset=/ mems_allowed=", root_cpuset),
    ("PID: ", running),
    ("Pid: ", running),
    ("Task in ", task_in),
    ("memory: usage", |rest| counter(Counter::Memory, rest)),
    ("memory+swap: usage", |rest| {
        counter(Counter::MemoryAndSwap, rest)
    }),
    ("swap: usage", |rest| counter(Counter::Swap, rest)),
    ("kmem: usage", |rest| counter(Counter::Kernel, rest)),
    ("Memory cgroup stats for", stats_for),
    ("Mem-Info:", |_| Some(Line::MemInfo)),
    ("Mem-info:", |_| Some(Line::MemInfo)),
    ("oom-kill:", chosen),
    ("Memory cgroup out of memory", |rest| {
        verdict(rest, Some(true))
    }),
    ("Out of memory and no killable", |_| {
        Some(Line::Ended(Ending::NobodyKillable))
    }),
    ("Out of memory", |rest| verdict(rest, Some(false))),
    ("Killed process", |rest| death(rest, None).map(Line::Killed)),
    ("Kill process", |rest| condemned(rest, None)),
    ("Tasks in ", group),
    ("oom_reaper: reaped process", reaped),
    ("not syncing: Out of memory", |cursor| {
        let by_setting = cursor.0.contains("panic_on_oom");
        Some(Line::Ended(Ending::Panic { by_setting }))
    }),
    ("not syncing: System is deadlocked on memory", |_| {
        Some(Line::Ended(Ending::Panic { by_setting: false }))
    }),
];

static FINDER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(KEYWORDS.iter().map(|(keyword, _)| keyword))
        .expect("a few short patterns fit any automaton")
});

impl<'a> Line<'a> {
    /// The prefix, and the line.
    pub fn read(text: &'a str) -> Option<(&'a str, Self)> {
        let first = FINDER.find(text).map_or(text.len(), |found| found.start());
        let mut brackets = text[..first].match_indices('[');
        let tabular = brackets.find_map(|(at, _)| Some((at, tabular(Cursor(&text[at + 1..]))?)));
        let (at, line) = tabular.or_else(|| {
            let mut found = FINDER.find_iter(text).take(4).peekable();
            std::iter::from_fn(|| Some((found.next()?, found.peek().copied()))).find_map(
                |(keyword, next)| {
                    let is_a_name = next.is_some_and(|next| {
                        &text[next.range()] == INVOKED
                            && next.start() - keyword.start() <= COMM_LEN + 1
                    });
                    let (_, read) = KEYWORDS[keyword.pattern().as_usize()];
                    let line = read(Cursor(&text[keyword.end()..])).filter(|_| !is_a_name)?;
                    Some((keyword.start(), line))
                },
            )
        })?;
        Some((&text[..at], line))
    }

    /// Whether `text` has the start of a line, which may be too short to read.
    pub fn begins_in(text: &str) -> bool {
        FINDER.is_match(text)
    }
}

fn tabular(mut cursor: Cursor<'_>) -> Option<Line<'_>> {
    if cursor.skip("pid") {
        cursor.take("]")?;
        let heading = cursor.rest();
        (heading.starts_with("uid")).then(|| Line::Heading(Columns::read(heading)))
    } else {
        RowText::read(cursor).map(Line::Row)
    }
}

#[expect(clippy::unnecessary_wraps, reason = "a Reader")]
fn invoked(cursor: Cursor<'_>) -> Option<Line<'_>> {
    Some(Line::Invoked {
        is_forced: cursor.0.contains("order=-1"),
        has_no_nodemask: cursor.0.contains("nodemask=(null)"),
        request: page_request(cursor.0),
    })
}

/// `gfp_mask=0xcc0(GFP_KERNEL), order=0`, or `order:5, mode:0x20(GFP_ATOMIC)`.
fn page_request(text: &str) -> Option<PageRequest> {
    // No kernel has moved these bits.
    const DMA_OR_DMA32: u64 = 0x5;
    const HIGHMEM: u64 = 0x2;
    let after = |keys: [&str; 2]| keys.into_iter().find_map(|key| Cursor::after(text, key));
    let digits = after(["gfp_mask=0x", "mode:0x"])?.run(|c| c.is_ascii_hexdigit())?;
    let mask = u64::from_str_radix(digits, 16).ok()?;
    Some(PageRequest {
        order: after(["order=", "order:"])?
            .number()
            .filter(|&order| order < 32)?,
        bytes: None,
        zones: match (mask & DMA_OR_DMA32, mask & HIGHMEM) {
            (1.., _) => Zones::Dma,
            (0, 0) => Zones::Low,
            (0, _) => Zones::Any,
        },
        is_atomic: text.contains("GFP_ATOMIC") || text.contains("GFP_NOWAIT"),
    })
}

fn root_cpuset(mut cursor: Cursor<'_>) -> Option<Line<'_>> {
    Some(Line::RootCpuset {
        is_one_node: cursor.word()? == "0",
    })
}

fn running(mut cursor: Cursor<'_>) -> Option<Line<'_>> {
    let pid = cursor.number()?;
    (cursor.skip("Comm:") || cursor.skip(", comm:")).then(|| Line::Running {
        pid,
        rest: cursor.rest(),
    })
}

fn task_in(cursor: Cursor<'_>) -> Option<Line<'_>> {
    let (task, limit) = cursor.0.split_once("killed as a result of limit of")?;
    Some(Line::TaskIn {
        task_cgroup: path(task)?,
        limit_cgroup: path(limit),
    })
}

fn counter(counter: Counter, mut cursor: Cursor<'_>) -> Option<Line<'_>> {
    // What a 32-bit kernel prints for no limit. A 64-bit one prints more.
    const UNLIMITED: u64 = 8_589_934_588 * 1024;
    let bytes = cursor.kibibytes()?;
    let limit =
        size_after(cursor.0, "limit").filter(|&bytes| bytes != UNLIMITED && bytes < 1 << 60);
    Some(Line::Counter(counter, Usage { bytes, limit }))
}

fn stats_for(cursor: Cursor<'_>) -> Option<Line<'_>> {
    let text = cursor.rest();
    let end = [": cache:", ":cache:", ":anon ", ": anon "];
    let end = end.iter().find_map(|mark| text.rfind(mark));
    let (cgroup, figures) = text.split_at(end.or_else(|| text.rfind(':'))?);
    Some(Line::StatsFor {
        cgroup: path(cgroup)?,
        figures: &figures[1..],
    })
}

fn chosen(cursor: Cursor<'_>) -> Option<Line<'_>> {
    // The last `,key=`, where a poster may have put a space after the comma.
    fn cut<'a>(text: &'a str, key: &str) -> Option<(&'a str, &'a str)> {
        text.rmatch_indices(key).find_map(|(at, _)| {
            let before = text[..at].trim_end().strip_suffix(',')?;
            Some((before, &text[at + key.len()..]))
        })
    }

    let mut chosen = Chosen::default();
    let mut text = cursor.0;
    let mut is_whole = false;
    if let Some((before, after)) = cut(text, "pid=")
        && let Some(pid) = pid(&mut Cursor(after))
    {
        let name = cut(before, "task=");
        chosen.task = Some(Death {
            pid,
            comm: name.map(|(_, comm)| comm.into()),
            uid: Cursor::after(after, "uid=").and_then(|mut rest| rest.number()),
            ..Death::default()
        });
        (text, is_whole) = (name.map_or(before, |(before, _)| before), true);
    } else if let Some((before, _)) = cut(text, "task=") {
        (text, is_whole) = (before, true);
    }
    // A path that runs to the end of the line may have been cut.
    for (key, field) in [
        ("task_memcg=", &mut chosen.task_cgroup),
        ("oom_memcg=", &mut chosen.limit_cgroup),
    ] {
        if let Some((before, value)) = cut(text, key) {
            *field = path(value).filter(|_| is_whole).map(Into::into);
            (text, is_whole) = (before, true);
        }
    }
    let kind = Cursor::after(text, "constraint=CONSTRAINT_");
    let nodes = |key| Cursor::after(text, key).and_then(node_list);
    (chosen.constraint, chosen.numa_nodes) =
        match kind.and_then(|mut rest| rest.run(|c| c.is_ascii_uppercase() || c == '_')) {
            Some("NONE") => (Some(Constraint::Global), None),
            Some("CPUSET") => (Some(Constraint::Cpuset), nodes("mems_allowed=")),
            Some("MEMORY_POLICY") => (Some(Constraint::Mempolicy), nodes("nodemask=")),
            Some("MEMCG") => (Some(Constraint::Memcg), None),
            _ => (
                chosen.limit_cgroup.as_ref().map(|_| Constraint::Memcg),
                None,
            ),
        };
    (chosen != Chosen::default()).then_some(Line::Chosen(chosen))
}

/// `0-1,3`, and the comma that proves it whole.
fn node_list(mut cursor: Cursor) -> Option<Vec<u32>> {
    let mut nodes = Vec::new();
    while let Some(first) = cursor.number::<u32>() {
        let last = if cursor.skip("-") {
            cursor.number()?
        } else {
            first
        };
        if last >= MAX_NUMA_NODES || nodes.last() >= Some(&first) {
            return None;
        }
        nodes.extend(first..=last);
        cursor.take(",")?;
    }
    (!nodes.is_empty()).then_some(nodes)
}

fn verdict(mut cursor: Cursor<'_>, is_memcg: Option<bool>) -> Option<Line<'_>> {
    cursor.skip("(oom_kill_allocating_task)");
    cursor.take(":")?;
    if cursor.skip("Killed process") {
        death(cursor, is_memcg).map(Line::Killed)
    } else if cursor.skip("Kill process") || cursor.skip("kill process") {
        condemned(cursor, is_memcg)
    } else {
        None
    }
}

fn condemned(cursor: Cursor<'_>, is_memcg: Option<bool>) -> Option<Line<'_>> {
    let death = death(cursor, is_memcg)?;
    if cursor.rest().ends_with("sharing same memory") {
        Some(Line::SharedMemory(death))
    } else {
        (is_memcg.is_some() || cursor.0.contains("score")).then_some(Line::Condemned(death))
    }
}

fn death(mut cursor: Cursor, is_memcg: Option<bool>) -> Option<Death> {
    let pid = pid(&mut cursor)?;
    let early_uid = cursor.attempt(|rest| {
        rest.take(",")?;
        rest.take("UID")?;
        rest.number().filter(|_| rest.skip(","))
    });
    // Other programs say "Killed process 12" too, and go on differently.
    let has_name = cursor.skip("(");
    if !has_name && is_memcg.is_none() {
        return None;
    }
    let name = has_name.then(|| split_name(cursor.0)).flatten();
    let fields = name.map_or(cursor.0, |(_, fields)| fields);
    let after = |key| Cursor::after(fields, key);
    Some(Death {
        pid,
        comm: name.map(|(name, _)| name.into()),
        is_memcg,
        uid: early_uid.or_else(|| {
            let mut cursor = after("UID:").or_else(|| after(", UID "))?;
            cursor.number().filter(|_| !cursor.0.is_empty())
        }),
        total_vm: size_after(fields, "total-vm:").or_else(|| size_after(fields, "vsz:")),
        anon_rss: size_after(fields, "anon-rss:"),
        file_rss: size_after(fields, "file-rss:"),
        shmem_rss: size_after(fields, "shmem-rss:"),
        oom_score_adj: after("oom_score_adj:").and_then(|mut rest| rest.signed()?.try_into().ok()),
    })
}

/// Unless a pager has marked it as cut short.
fn pid(cursor: &mut Cursor) -> Option<u32> {
    cursor
        .number()
        .filter(|_| !cursor.0.starts_with(['>', '$', '…']))
}

/// Splits at the parenthesis that closes a name, which may hold others.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let closers = || text.match_indices(')').map(|(at, _)| at);
    let within_comm = closers().take_while(|&at| at <= COMM_LEN).last();
    // Escapes and replacement characters make a name longer than the kernel's.
    let end = within_comm.or_else(|| closers().next().filter(|&at| at <= 4 * COMM_LEN))?;
    Some((&text[..end], &text[end + 1..]))
}

fn reaped(cursor: Cursor<'_>) -> Option<Line<'_>> {
    // Its sizes are what the reaper left.
    let Death { pid, comm, .. } = death(cursor, None)?;
    Some(Line::Reaped(Death {
        pid,
        comm,
        ..Death::default()
    }))
}

fn group(cursor: Cursor<'_>) -> Option<Line<'_>> {
    let (cgroup, _) = cursor.0.rsplit_once("are going to be killed")?;
    path(cgroup).map(Line::Group)
}

fn path(text: &str) -> Option<&str> {
    const PATH_MAX: usize = 4096;
    Some(text.trim()).filter(|path| path.starts_with('/') && path.len() <= PATH_MAX)
}
