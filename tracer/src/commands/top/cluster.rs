//! `top --cluster`: every node watches for a few seconds, and the most urgent rows of all are printed.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::table::{self, Line, Question};
use crate::cluster::{self, Cluster, Command};
use crate::format::count;
use crate::history::query::Filter;
use crate::input::Input;
use crate::render::{Format, harmless_json};

pub struct ClusterTop {
    pub cluster: Cluster,
    pub output: Format,
    pub filter: Filter,
    pub limit: usize,
}

impl ClusterTop {
    /// Exits with 1 if a node did not answer.
    pub fn run(self) -> Result<ExitCode> {
        let question = Question {
            filter: self.filter,
            limit: self.limit,
        };
        let (mut rows, mut total) = (Vec::<(String, Line)>::new(), 0usize);
        let take = |node: &str, mut input: Input, workloads: usize| {
            total = total.saturating_add(workloads);
            while let Some(block) = input.next_block()? {
                let lines = serde_json::Deserializer::from_slice(block).into_iter();
                rows.extend(lines.map_while(Result::ok).map(|line| (node.into(), line)));
                rows.sort_by(|one, other| (one.1.rank, &one.0).cmp(&(other.1.rank, &other.0)));
                rows.truncate(self.limit);
            }
            Ok(())
        };
        let is_wanted = |node: &str| question.filter.matches_node(Some(node));
        let silence = cluster::ask(&self.cluster, Command::Top, &question, is_wanted, take)?;

        let mut stdout = BufWriter::new(io::stdout().lock());
        if self.output == Format::Json {
            for event in rows.iter().filter_map(|(_, line)| line.event.as_ref()) {
                stdout.write_all(harmless_json(event.trim_end()).as_bytes())?;
            }
            (silence.lines().iter()).for_each(|line| log::warn!("{line}"));
        } else {
            let (nodes, workloads) = (count(silence.asked, "node"), count(total, "workload"));
            let shown =
                (rows.len() < total).then(|| format!(", of which the first {}", rows.len()));
            writeln!(stdout, "{nodes}: {workloads}{}", shown.unwrap_or_default())?;
            let width = rows.iter().map(|(node, _)| node.len()).fold(4, usize::max);
            let rest = |node: &str, name: &str| format!("{node:width$}  {name}");
            let rows = (rows.into_iter()).map(|(node, it)| (it.cells, rest(&node, &it.name)));
            table::write(&mut stdout, rest("NODE", "WORKLOAD"), rows)?;
            (silence.lines().iter()).try_for_each(|line| writeln!(stdout, "{line}"))?;
        }
        stdout.flush()?;
        Ok(ExitCode::from(u8::from(!silence.is_empty())))
    }
}
