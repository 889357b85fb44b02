//! The messages between the agent and an inspector, on a socket that keeps their boundaries.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

pub const MAX_MESSAGE_BYTES: usize = 128 << 10;
/// For all the answers to one question.
pub const MAX_ANSWER_BYTES: usize = 1 << 20;

/// A message's first byte.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Kind(u8);

impl Kind {
    /// To the inspector: the file that the next question is about.
    pub const HANDLE: Self = Self(b'H');
    /// To the inspector: the question's name, a line feed, and its JSON.
    pub const QUESTION: Self = Self(b'Q');
    /// To the agent, once: empty if the inspector is confined, or else the reason why it is not.
    pub const STARTED: Self = Self(b'S');
    /// To the agent: some answers, as JSON values.
    pub const ANSWERS: Self = Self(b'A');
    /// To the agent: there are no more answers, and the inspector has closed every file.
    pub const END: Self = Self(b'E');
}

pub struct Message<'a> {
    pub kind: Kind,
    pub body: &'a [u8],
    pub handle: Option<OwnedFd>,
}

pub fn socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    Ok(rustix::net::socketpair(
        family,
        kind,
        SocketFlags::CLOEXEC,
        None,
    )?)
}

pub fn send(
    socket: BorrowedFd,
    kind: Kind,
    body: &[u8],
    handle: Option<BorrowedFd>,
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if handle.is_some() {
        control.push(SendAncillaryMessage::ScmRights(handle.as_slice()));
    }
    let kind = [kind.0];
    let parts = [IoSlice::new(&kind), IoSlice::new(body)];
    rustix::io::retry_on_intr(|| {
        rustix::net::sendmsg(socket, &parts, &mut control, SendFlags::NOSIGNAL)
    })?;
    Ok(())
}

/// Room for any message. Its pages take no memory until a message needs them.
pub fn buffer() -> Vec<u8> {
    vec![0; 1 + MAX_MESSAGE_BYTES]
}

/// It is an error if the other side has gone, or if the message does not fit.
pub fn receive<'a>(socket: BorrowedFd, buffer: &'a mut [u8]) -> io::Result<Message<'a>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(buffer)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    if received.flags.contains(ReturnFlags::TRUNC) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let handle = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut handles) => handles.next(),
        _ => None,
    });
    let (&kind, body) =
        (buffer[..received.bytes].split_first()).ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(Message {
        kind: Kind(kind),
        body,
        handle,
    })
}
