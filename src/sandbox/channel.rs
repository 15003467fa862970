//! Messages between the runner, the keeper and the supervisors.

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

/// A larger packet travels as a file in memory, so that no sender waits for its reader.
const LARGEST_INLINE: usize = 16 * 1024;
const IN_A_FILE: &[u8] = b"@";
const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(5));

/// One end of a socket that keeps packets whole, so threads can share it.
pub(super) struct Channel(pub OwnedFd);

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
        if body.len() + bytes.len() <= LARGEST_INLINE {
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

    /// Blocks. The other end's closing is `UnexpectedEof`.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Packet<T>> {
        self.receive_with(RecvFlags::empty())
    }

    /// As [`Self::receive`], but waits in the runtime.
    pub async fn received<T: DeserializeOwned>(&self) -> io::Result<Packet<T>> {
        // SAFETY: the borrow keeps the descriptor open for as long as it is registered.
        let socket = unsafe { AsyncFd::register_with_interest(self.as_fd(), Interest::READABLE) }?;
        socket.async_io(Interest::READABLE, |_| self.receive_with(RecvFlags::DONTWAIT)).await
    }

    fn receive_with<T: DeserializeOwned>(&self, flags: RecvFlags) -> io::Result<Packet<T>> {
        let mut body = vec![0; LARGEST_INLINE];
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = flags | RecvFlags::CMSG_CLOEXEC;
        let mut read =
            || net::recvmsg(self, &mut [IoSliceMut::new(&mut body)], &mut control, flags);
        let received = match retry_on_intr(&mut read) {
            // The other end left a packet unread; what it said last is still there.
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

    /// Shows the other end a closed channel, while its answer can still arrive.
    pub fn hang_up(&self) {
        let _ = net::shutdown(self, Shutdown::Write);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
