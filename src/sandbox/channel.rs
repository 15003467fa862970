//! The socket that carries messages between the runner, the fork server and the supervisors.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// A larger packet is sent as an in-memory file, so that the sender never waits for the reader.
const MAX_INLINE_BYTES: usize = 16 * 1024;
/// The body of a packet whose real content is in its last descriptor.
const IN_A_FILE: &[u8] = b"@";
const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(5));

/// One end of a socket pair that carries JSON messages. Packets arrive whole, so threads can share
/// it.
pub(super) struct Channel(pub OwnedFd);

/// A received message, with the raw bytes and file descriptors that came with it.
pub(super) struct Packet<T> {
    pub message: T,
    pub bytes: Vec<u8>,
    pub descriptors: Vec<OwnedFd>,
}

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok((Self(near), Self(far)))
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[], &[])
    }

    pub fn send_with(
        &self,
        message: &impl Serialize,
        bytes: &[u8],
        descriptors: &[BorrowedFd],
    ) -> io::Result<()> {
        let mut body = serde_json::to_vec(message)?;
        body.push(b'\n');
        if body.len() + bytes.len() <= MAX_INLINE_BYTES {
            body.extend_from_slice(bytes);
            return self.send_raw(&body, descriptors);
        }
        let mut file = File::from(memfd_create("packet", MemfdFlags::CLOEXEC)?);
        file.write_all(&body)?;
        file.write_all(bytes)?;
        file.rewind()?;
        self.send_raw(IN_A_FILE, &[descriptors, &[file.as_fd()]].concat())
    }

    fn send_raw(&self, body: &[u8], descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        let body = [IoSlice::new(body)];
        retry_on_intr(|| net::sendmsg(self, &body, &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// Blocks until a packet arrives. Fails with `UnexpectedEof` if the other end has closed.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Packet<T>> {
        self.receive_with(RecvFlags::empty())
    }

    /// Like [`Self::receive`], but waits without blocking the async runtime.
    pub async fn receive_async<T: DeserializeOwned>(&self) -> io::Result<Packet<T>> {
        // SAFETY: the borrow keeps the descriptor open for as long as it is registered.
        let socket = unsafe { AsyncFd::register_with_interest(self.as_fd(), Interest::READABLE) }?;
        socket.async_io(Interest::READABLE, |_| self.receive_with(RecvFlags::DONTWAIT)).await
    }

    fn receive_with<T: DeserializeOwned>(&self, flags: RecvFlags) -> io::Result<Packet<T>> {
        let mut body = vec![0; MAX_INLINE_BYTES];
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = flags | RecvFlags::CMSG_CLOEXEC;
        let mut read =
            || net::recvmsg(self, &mut [IoSliceMut::new(&mut body)], &mut control, flags);
        let received = match retry_on_intr(&mut read) {
            // The other end closed with a packet unread. Its last message can still be read.
            Err(rustix::io::Errno::CONNRESET) => read(),
            other => other,
        }?;
        body.truncate(received.bytes);
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        if body == IN_A_FILE {
            body.clear();
            File::from(descriptors.pop().ok_or(rustix::io::Errno::MFILE)?)
                .read_to_end(&mut body)?;
        }
        let end = memchr::memchr(b'\n', &body).ok_or(io::ErrorKind::UnexpectedEof)?;
        let message = serde_json::from_slice(&body[..end])?;
        body.drain(..=end);
        Ok(Packet { message, bytes: body, descriptors })
    }

    /// Closes the sending side. The other end's reply can still be received.
    pub fn close_write(&self) {
        let _ = net::shutdown(self, Shutdown::Write);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
