//! Reads files, a pipe or this machine's log, and prints the answers.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

use super::digest::{Digest, EMPTY, NOTHING_KNOWN, Said};
use super::scan::Scanner;
#[cfg(target_os = "linux")]
use super::this_machine::this_machine;
use crate::input::{self, Input, carry_on, print};
use crate::render::{Format, Renderer};
use crate::sources::kernel_log::Calendar;

const KERNEL_LOG: &str = "/dev/kmsg";
const NONE_SINCE_BOOT: &str = "No OOM kill in this machine's kernel log. It starts anew at each boot, \
    and drops its oldest lines; try `journalctl _TRANSPORT=kernel | oomwhy explain`.";

pub struct Explain {
    /// With none, a pipe or else this machine's log is read.
    pub files: Vec<PathBuf>,
    pub output: Format,
    pub calendar: Calendar,
}

impl Explain {
    /// Exits with 1 if an input could not be read, after reading the others.
    pub fn run(mut self) -> Result<ExitCode> {
        if self.files.is_empty() {
            let default = if input::is_piped() { "-" } else { KERNEL_LOG };
            self.files.push(default.into());
        }
        let scanner = Scanner::new(self.calendar);
        let platforms = &scanner.platforms;
        let mut renderer = Renderer::new(self.output, io::stdout());
        if let Renderer::Text(text) = &mut renderer {
            text.with_date_and_node = true;
        }
        let mut digest = Digest::new(|said: Said| say(&renderer, &said));
        let (mut is_whole, mut has_text, mut has_own_log) = (true, false, false);
        for path in &self.files {
            // The device never ends, and its times need this machine's clocks.
            let outcome = if path == Path::new(KERNEL_LOG) {
                has_own_log = true;
                this_machine(platforms, &mut digest)
            } else {
                let file = Some(path.as_path()).filter(|path| *path != "-");
                Input::open(path).and_then(|input| {
                    has_text |= !input.is_empty;
                    scanner.scan(input, |found| digest.add(found, platforms, file))
                })
            };
            is_whole &= carry_on(path, outcome)?;
        }
        let if_nothing = match (has_text, has_own_log) {
            (true, _) => NOTHING_KNOWN,
            (false, true) => NONE_SINCE_BOOT,
            // As from a dmesg that was refused.
            (false, false) => EMPTY,
        };
        digest.finish(is_whole.then_some(if_nothing))?;
        Ok(if is_whole {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

fn say(renderer: &Renderer, said: &Said) -> Result<()> {
    match (said, renderer) {
        (Said::Event(event), _) => print(io::stdout(), &renderer.render(event)),
        (Said::Sentences(sentences), Renderer::Text(text)) => {
            print(io::stdout(), &text.paragraph(sentences))
        }
        // JSON is events only.
        (Said::Sentences(sentences), Renderer::Json) => {
            let lines = sentences.lines().filter(|line| !line.is_empty());
            lines.for_each(|line| log::info!("{line}"));
            Ok(())
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn this_machine<T>(_: &crate::platforms::Platforms, _: &mut T) -> Result<()> {
    anyhow::bail!("only Linux has one. Name a log or a job's output, or pipe one in")
}
