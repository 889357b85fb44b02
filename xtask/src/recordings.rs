//! The incidents that live runs have left for the unit tests to replay.

use anyhow::Result;

use crate::checks;
use crate::shell::Run;

pub const FOLDER: &str = "tracer/recordings";

pub fn score() -> Result<()> {
    let test = "pipeline::replay::every_recording_gets_its_true_answer";
    let mut cargo = checks::on_workspace("test");
    cargo.args(["--quiet", "--bin=oomwhy", "--", "--nocapture", test]);
    cargo.run()
}
