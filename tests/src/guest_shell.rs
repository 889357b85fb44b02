//! Runs the harness's scripts in a guest, over the serial port that is its standard input and
//! output.
//!
//! A request is `LENGTH\n` and a script. The answer is `STATUS OUT_LENGTH ERR_LENGTH\n` and both
//! streams. An empty line first says that the guest is up.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use anyhow::Result;

fn main() -> Result<()> {
    fs::write("/proc/self/oom_score_adj", "-1000")?;
    let (mut requests, mut answers) = (io::stdin().lock(), io::stdout().lock());
    writeln!(answers)?;
    loop {
        let mut length = String::new();
        requests.read_line(&mut length)?;
        let mut script = String::from("echo 0 > /proc/self/oom_score_adj\n");
        requests
            .by_ref()
            .take(length.trim().parse()?)
            .read_to_string(&mut script)?;

        // Files, not pipes: what a script leaves running must not hold up the answer.
        let [out, err] = ["/run/guest-shell.out", "/run/guest-shell.err"];
        let status = Command::new("sh")
            .args(["-ec", &script])
            .stdin(Stdio::null())
            .stdout(File::create(out)?)
            .stderr(File::create(err)?)
            .status()?;
        let streams = [take(out)?, take(err)?];
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        writeln!(
            answers,
            "{} {} {}",
            code.unwrap_or(-1),
            streams[0].len(),
            streams[1].len()
        )?;
        answers.write_all(&streams.concat())?;
        answers.flush()?;
    }
}

fn take(path: &str) -> io::Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    fs::remove_file(path).map(|()| bytes)
}
