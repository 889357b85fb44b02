//! The inspector's own main loop. Its standard input is the socket to the agent.

use std::io;
use std::os::fd::AsFd;

use anyhow::{Context, Result};

use super::confine::confine;
use super::question::Handler;
use super::wire::{self, Kind};

/// Returns when the agent has gone.
pub fn serve(handlers: &[Handler]) -> Result<()> {
    let stdin = io::stdin();
    let socket = stdin.as_fd();
    if let Err(error) = confine() {
        wire::send(socket, Kind::STARTED, format!("{error:#}").as_bytes(), None)?;
        return Err(error);
    }
    wire::send(socket, Kind::STARTED, &[], None)?;

    let (mut buffer, mut handle) = (wire::buffer(), None);
    while let Ok(message) = wire::receive(socket, &mut buffer) {
        if message.kind == Kind::HANDLE {
            handle = message.handle;
            continue;
        }
        let (name, json) = str::from_utf8(message.body)?
            .split_once('\n')
            .context("a question has no name")?;
        let handler = handlers.iter().find(|handler| handler.name == name);
        let handler = handler.with_context(|| format!("{name} has no handler"))?;
        (handler.answer)(json.as_bytes(), socket, handle.take())?;
        wire::send(socket, Kind::END, &[], None)?;
    }
    Ok(())
}
