use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

use crate::output::{Format, Renderer};
use crate::supervisor::{NotStarted, Supervisor};
use crate::words::{MIB, parse_size};

// As with env, timeout and the shells.
const OWN_FAILURE: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: i32 = 128;

#[derive(clap::Args)]
pub struct Run {
    /// Kill the command at this much memory, without swap: 512M, 2g, 1.5GiB (needs root)
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    memory_max: Option<u64>,
    /// How to print the report, which goes to standard error
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    capture: super::capture::Capture,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

fn parse_limit(text: &str) -> Result<u64, String> {
    match parse_size(text)? {
        ..MIB => Err("nothing can start in less than 1M. Is the unit missing?".into()),
        bytes => Ok(bytes),
    }
}

impl Run {
    pub fn run(self) -> ExitCode {
        let mut words = self.command.iter();
        let program = words.next().cloned().unwrap_or_default();
        let mut command = Command::new(&program);
        command.args(words);

        let renderer = Renderer::new(self.output, io::stderr());
        let supervisor = Supervisor {
            memory_max: self.memory_max,
            policy: self.capture.cmdline,
            attach: self.capture.attach,
        };
        // A report that can't be written must not change the command's exit status.
        let mut tell = |event: &_| drop(io::stderr().write_all(renderer.render(event).as_bytes()));
        match supervisor.run(command, &mut tell) {
            Ok(Ok(status)) => pass_on(status),
            Ok(Err(NotStarted(error))) => {
                log::error!("can't run {}: {error}", program.display());
                if error.kind() == io::ErrorKind::NotFound {
                    NOT_FOUND
                } else {
                    NOT_EXECUTABLE
                }
                .into()
            }
            Err(error) => {
                log::error!("{error:#}");
                OWN_FAILURE.into()
            }
        }
    }
}

fn pass_on(status: ExitStatus) -> ExitCode {
    // A shell only leaves its loop for a command that died of the interrupt itself.
    if status.signal() == Some(libc::SIGINT) {
        let _ = signal_hook::low_level::emulate_default_handler(libc::SIGINT);
    }
    let code = status
        .code()
        .or(status.signal().map(|signal| SIGNALLED + signal));
    code.and_then(|code| u8::try_from(code).ok())
        .unwrap_or(OWN_FAILURE)
        .into()
}
