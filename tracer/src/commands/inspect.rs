//! `oomwhy inspect`, the hidden command that the agent starts its inspectors with.

use anyhow::Result;

use crate::inspector;
use crate::platforms::Platforms;
use crate::sources::{contents, stacks};

/// These are all the questions that an inspector answers.
pub fn run() -> Result<()> {
    let mut handlers = inspector::handlers();
    handlers.extend(stacks::inspector_handlers());
    handlers.extend(contents::inspector_handlers());
    handlers.extend(Platforms::default().inspector_handlers());
    inspector::serve(&handlers)
}
