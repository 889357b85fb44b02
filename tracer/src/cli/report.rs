use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::inputs::{carry_on, print};
use crate::history::{self, Tally};
use crate::input::{self, Input};
use crate::output::{Text, harmless_json, html};
use crate::report::{Answer, Filter, Query};
use crate::words::count;

#[derive(clap::Args)]
pub struct Report {
    /// History folders, or files of events; - is standard input [default: a pipe, or else
    /// $OOMWHY_JOB_HISTORY except for root, $OOMWHY_HISTORY or /var/lib/oomwhy]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    /// Show each event, in place of the latest of each workload
    #[arg(long)]
    each: bool,
    /// Show at most this many, the most recent; JSON always has all
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// For people
    #[default]
    Text,
    /// Every kill, warning, summary and signal that matches, one a line
    Json,
    /// One page with plots, which needs no other file
    Html,
}

impl Report {
    /// Exits with 1 if an input could not be read, after answering from the others.
    pub fn run(mut self) -> Result<ExitCode> {
        let now = Timestamp::now();
        let is_forward = self
            .filter
            .since
            .is_none_or(|it| it <= self.filter.until.unwrap_or(now));
        ensure!(
            is_forward,
            "--since is after --until, which is now unless it is given"
        );
        self.filter.uid = self.filter.user.as_deref().and_then(find_uid);
        let is_default = self.paths.is_empty();
        let (files, mut is_whole) = list_files(self.paths)?;

        let mut query = Query::new(self.filter, self.limit.into(), self.each);
        let mut stdout = BufWriter::new(io::stdout().lock());
        let (mut printed, mut has_damaged_kill) = (0u64, false);
        for path in &files {
            let is_live = history::is_being_written(path);
            let outcome = open(path, is_default).and_then(|input| {
                history::read_events(input, |event, text| {
                    if query.admits(&event) {
                        if self.output == Format::Json {
                            print(&mut stdout, &harmless_json(text))?;
                            printed += 1;
                        }
                        query.keep(event);
                    }
                    Ok(())
                })
            });
            let mut damaged_kills = outcome.iter().flat_map(|it| &it.damaged_kills);
            has_damaged_kill |= damaged_kills.any(|it| query.may_concern(it));
            let outcome = outcome.and_then(|tally| check(path, &tally));
            query.coverage.end_input(is_live, now);
            is_whole &= carry_on(path, outcome)?;
        }
        if query.undated > 0 {
            log::warn!(
                "left out {} with no time; see explain's --timezone",
                count(query.undated, "event")
            );
        }

        let answer = query.answer(now, is_whole && !has_damaged_kill);
        let mut text = Text::for_stream(io::stdout());
        text.with_date_and_node = true;
        match self.output {
            _ if !is_whole && answer.is_empty() => {}
            Format::Text => print(&mut stdout, &as_text(&answer, &text))?,
            Format::Html => print(&mut stdout, &html::page(&answer, &text))?,
            Format::Json if printed == 0 => {
                log::info!(
                    "{}",
                    [vec![answer.headline()], answer.coverage(&text.zone)]
                        .concat()
                        .join("\n")
                );
            }
            Format::Json => {}
        }
        stdout.flush()?;
        Ok(if is_whole {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

/// The files to read, and whether every folder could be listed.
fn list_files(mut paths: Vec<PathBuf>) -> Result<(Vec<PathBuf>, bool)> {
    if paths.is_empty() && input::is_piped() {
        paths.push("-".into());
    } else if paths.is_empty() {
        let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty());
        let own = variable("OOMWHY_JOB_HISTORY").filter(|_| !rustix::process::geteuid().is_root());
        let named = own.or_else(|| variable("OOMWHY_HISTORY"));
        let folder = PathBuf::from(named.unwrap_or(history::DEFAULT_FOLDER.into()));
        ensure!(
            folder.try_exists().unwrap_or(true),
            "there is no history in {0}, so oomwhy was not watching.\n\
             `oomwhy trace --history {0}` keeps one, and `oomwhy explain` reads the kernel's log.",
            folder.display()
        );
        paths.push(folder);
    }
    let mut is_whole = true;
    let mut unreadable = |folder: &Path, error| {
        log::error!("can't read {}: {error}", input::name(folder));
        is_whole = false;
    };
    let files = paths.into_iter().flat_map(|path| {
        if path.is_dir() {
            history::find_files(&path, &mut unreadable)
        } else {
            vec![path]
        }
    });
    Ok((files.collect(), is_whole))
}

fn open(path: &Path, is_default: bool) -> Result<Input> {
    let input = Input::open(path)?;
    if input.is_empty && is_default && path == "-" {
        log::warn!(
            "standard input is empty; to read a history instead, name its folder, such as {}",
            history::DEFAULT_FOLDER
        );
    }
    Ok(input)
}

fn check(path: &Path, tally: &Tally) -> Result<()> {
    if let Some(damage) = &tally.first_damage {
        let (events, name) = (count(tally.damaged, "damaged event"), input::name(path));
        log::warn!("skipped {events} in {name}; the first is on {damage}");
    }
    // A history file that a crash left with half a line is no mistake of the user's.
    let is_history = path.extension().is_some_and(|it| it == "jsonl") && tally.stray == 1;
    ensure!(
        tally.events + tally.damaged > 0 || tally.stray == 0 || is_history,
        "it holds no events. report reads what `-o json` prints; for a kernel log, use explain"
    );
    Ok(())
}

/// The agent's machines may know names that this one does not, so Slurm's are still tried.
fn find_uid(user: &str) -> Option<u32> {
    let in_table = |table: String| {
        let mut entries = table.lines().map(|line| line.split(':'));
        entries.find_map(|mut it| (it.next()? == user).then(|| it.nth(1)?.parse().ok())?)
    };
    // A static binary has no NSS, and getent does.
    let in_directory = || {
        let found = std::process::Command::new("getent")
            .args(["passwd", "--", user])
            .output();
        in_table(String::from_utf8(found.ok()?.stdout).ok()?)
    };
    let uid = (user.parse().ok())
        .or_else(|| in_table(std::fs::read_to_string("/etc/passwd").ok()?))
        .or_else(in_directory);
    if uid.is_none() {
        log::warn!("this machine has no user {user}, so only Slurm jobs can match; try a uid");
    }
    uid
}

fn as_text(answer: &Answer, text: &Text) -> String {
    let groups = answer
        .signals
        .iter()
        .chain(&answer.groups)
        .map(|it| text.render_repeated(&it.latest, it.repeats().as_deref()));
    let verdict = [vec![answer.headline()], answer.coverage(&text.zone)].concat();
    groups.collect::<String>() + &text.paragraph(&verdict.join("\n"))
}
