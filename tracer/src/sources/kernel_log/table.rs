//! The table of tasks, whose columns have changed six times.

use std::cmp::Reverse;

use super::cursor::Cursor;
use crate::event::Process;

/// Past this many rows, the smaller half is dropped.
const MAX_ROWS: usize = 2048;
/// `uid tgid total_vm rss`, and at least two more.
const MIN_COLUMNS: usize = 6;
const MAX_COLUMNS: usize = 12;

/// Where the columns after `uid tgid total_vm rss` are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Columns {
    /// `None` when the heading was cut short.
    count: Option<usize>,
    rss_anon: Option<usize>,
    swapents: Option<usize>,
    oom_score_adj: Option<usize>,
}

impl Columns {
    pub fn read(heading: &str) -> Self {
        let position = |name| heading.split_whitespace().position(|column| column == name);
        Self {
            count: position("name"),
            rss_anon: position("rss_anon"),
            swapents: position("swapents"),
            oom_score_adj: position("oom_score_adj"),
        }
    }
}

/// A row as it stands, since only the heading says where the numbers end and the name begins.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RowText<'a> {
    pid: u32,
    cells: &'a str,
}

impl<'a> RowText<'a> {
    pub fn read(mut cursor: Cursor<'a>) -> Option<Self> {
        let pid = cursor.number()?;
        cursor.take("]")?;
        let cells = cursor.rest();
        (0..MIN_COLUMNS).try_for_each(|_| cursor.signed().map(drop))?;
        Some(Self { pid, cells })
    }

    /// What follows the numbers.
    pub fn name(self) -> &'a str {
        self.cells
            .trim_start_matches(|c: char| c.is_ascii_digit() || c == '-' || c.is_whitespace())
    }
}

/// Sizes are in pages.
#[derive(Debug, Clone)]
pub struct Row {
    pub pid: u32,
    pub tgid: u32,
    pub total_vm: u64,
    uid: u32,
    rss: u64,
    /// Anonymous, file and shared.
    rss_by_kind: Option<[u64; 3]>,
    swap: Option<u64>,
    oom_score_adj: Option<i32>,
    name: String,
}

impl Row {
    fn read(text: RowText, columns: Option<Columns>) -> Option<Self> {
        let mut cursor = Cursor(text.cells);
        let count = columns.and_then(|columns| columns.count);
        let cells: Vec<_> = match count {
            Some(count) => (0..count).map(|_| cursor.signed()).collect::<Option<_>>()?,
            None => std::iter::from_fn(|| cursor.attempt(|cursor| cursor.word()?.parse().ok()))
                .take(MAX_COLUMNS)
                .collect(),
        };
        let cell = |index: usize| u64::try_from(*cells.get(index)?).ok();
        let by_kind = |first| Some([cell(first)?, cell(first + 1)?, cell(first + 2)?]);
        let adjustment = match columns {
            Some(columns) => columns.oom_score_adj.and_then(|index| cells.get(index)),
            // Every table with more than the fewest columns ends with it.
            None => (cells.last())
                .filter(|value| cells.len() > MIN_COLUMNS && (-1000..=1000).contains(*value)),
        };
        let name = cursor.rest();
        (!name.is_empty()).then_some(Self {
            pid: text.pid,
            uid: cell(0)?.try_into().ok()?,
            tgid: cell(1)?.try_into().ok()?,
            total_vm: cell(2)?,
            rss: cell(3)?,
            rss_by_kind: columns.and_then(|columns| by_kind(columns.rss_anon?)),
            swap: columns.and_then(|columns| cell(columns.swapents?)),
            oom_score_adj: adjustment.and_then(|&value| value.try_into().ok()),
            // An escape takes four characters for a byte.
            name: name[..name.floor_char_boundary(4 * super::COMM_LEN)].into(),
        })
    }

    pub fn process(&self, page_size: Option<u64>) -> Process {
        let bytes = |pages: u64| Some(pages.saturating_mul(page_size?));
        let kind = |index: usize| bytes(self.rss_by_kind?[index]);
        Process {
            pid: Some(self.pid),
            tid: Some(self.pid),
            // A pager marks a line that it has cut.
            comm: Some(self.name.clone()).filter(|name| !name.ends_with('>') || name.contains('<')),
            uid: Some(self.uid),
            anon_rss_bytes: kind(0),
            file_rss_bytes: kind(1),
            shmem_rss_bytes: kind(2),
            rss_bytes: bytes(self.rss).filter(|_| self.rss_by_kind.is_none()),
            swap_bytes: self.swap.and_then(bytes),
            oom_score_adj: self.oom_score_adj,
            ..Process::default()
        }
    }
}

#[derive(Debug, Default)]
pub struct TaskTable {
    columns: Option<Columns>,
    rows: Vec<Row>,
    anon_pages: u64,
    has_gaps: bool,
}

impl TaskTable {
    pub fn start(&mut self, columns: Columns) {
        self.columns = Some(columns);
    }

    pub fn push(&mut self, text: RowText) {
        let Some(row) = Row::read(text, self.columns) else {
            return self.mark_gap();
        };
        let anon = row.rss_by_kind.map_or(0, |[anon, ..]| anon);
        self.anon_pages = self.anon_pages.saturating_add(anon);
        if self.rows.len() == MAX_ROWS {
            self.rows.sort_by_key(|row| Reverse(row.rss));
            self.rows.truncate(MAX_ROWS / 2);
        }
        self.rows.push(row);
    }

    pub fn mark_gap(&mut self) {
        self.has_gaps = true;
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn find(&self, pid: u32) -> Option<&Row> {
        self.rows.iter().find(|row| row.pid == pid)
    }

    /// Old kernels list every thread, and each would count its process's memory again.
    pub fn processes(&self) -> impl Iterator<Item = &Row> {
        let mut seen = std::collections::HashSet::new();
        self.rows.iter().filter(move |row| seen.insert(row.tgid))
    }

    /// The anonymous memory of every task, if every task is there.
    pub fn anon_pages(&self) -> Option<u64> {
        self.columns?.rss_anon?;
        (!self.has_gaps && !self.is_empty()).then_some(self.anon_pages)
    }
}
