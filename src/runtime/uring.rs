//! Socket operations on an io_uring, behind a safe interface.
//!
//! The kernel reads an operation's memory until it completes. So what is being sent is owned
//! here until then, and when the ring is dropped its memory is leaked, never freed.

#![allow(unsafe_code)]

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};
use slab::Slab;

use super::receive_buffers::ReceiveBuffers;
use crate::base::ConnectionKey;
use crate::session::Output;

const SUBMISSIONS: u32 = 256;
const COMPLETIONS: u32 = 2048;
/// Counts and sizes. A socket reads into a large buffer after a read that half filled a small one.
const SMALL_BUFFERS: (u16, usize) = (256, 8 << 10);
const LARGE_BUFFERS: (u16, usize) = (64, 256 << 10);
const MOST_SLICES: usize = 1024;
/// `IORING_RECVSEND_POLL_FIRST`: wait for data without first trying to read.
const POLL_FIRST: u16 = 1;

/// What a socket's last read says of its next.
#[derive(Clone, Copy, Debug, Default)]
pub struct Appetite {
    large: bool,
    /// The socket had more to give.
    more: bool,
}

pub enum Completion<'b> {
    Accepted {
        listener: usize,
        socket: io::Result<OwnedFd>,
    },
    /// No bytes means the end of the stream, or an error.
    Received {
        connection: ConnectionKey,
        bytes: &'b [u8],
        appetite: Appetite,
    },
    /// All buffers were in use. Ask again.
    NoBuffer {
        connection: ConnectionKey,
        appetite: Appetite,
    },
    /// With an error, or all of it.
    Sent {
        connection: ConnectionKey,
        output: Output,
        failed: bool,
    },
}

enum Operation {
    Accept { listener: usize },
    Receive { connection: ConnectionKey, large: bool },
    Send(Sending),
    Doorbell(Box<[u8; 8]>),
}

struct Sending {
    connection: ConnectionKey,
    socket: Fd,
    output: Output,
    sent_bytes: usize,
    /// For an output of several slices.
    vectored: Option<Box<(libc::msghdr, Vec<libc::iovec>)>>,
}

pub struct Uring {
    ring: IoUring,
    doorbell: OwnedFd,
    operations: ManuallyDrop<Slab<Operation>>,
    buffers: ManuallyDrop<[ReceiveBuffers; 2]>,
    completions: Vec<cqueue::Entry>,
}

impl Uring {
    /// A write to the eventfd `doorbell` ends a `sleep`.
    pub fn new(doorbell: OwnedFd) -> io::Result<Self> {
        let mut builder = IoUring::builder();
        // Completions then never interrupt a running thread.
        builder.setup_single_issuer().setup_coop_taskrun().setup_taskrun_flag();
        let ring = builder.setup_submit_all().setup_cqsize(COMPLETIONS).build(SUBMISSIONS)?;
        // SAFETY: once an operation can have been submitted, the buffers are never dropped.
        let register =
            |group, (count, bytes)| unsafe { ReceiveBuffers::register(&ring, group, count, bytes) };
        let buffers = ManuallyDrop::new([register(0, SMALL_BUFFERS)?, register(1, LARGE_BUFFERS)?]);
        let mut uring = Self {
            ring,
            doorbell,
            operations: ManuallyDrop::default(),
            buffers,
            completions: Vec::new(),
        };
        uring.watch_doorbell(Box::default());
        Ok(uring)
    }

    fn watch_doorbell(&mut self, mut count: Box<[u8; 8]>) {
        let entry = opcode::Read::new(Fd(self.doorbell.as_raw_fd()), count.as_mut_ptr(), 8).build();
        self.push(entry, Operation::Doorbell(count));
    }

    /// Returns when an operation completes, when the doorbell rings, or after the timeout.
    pub fn sleep(&mut self, timeout: Duration) {
        let timeout = Timespec::from(timeout);
        expect_entered(
            self.ring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&timeout)),
        );
    }

    pub fn accept(&mut self, listener: usize, socket: BorrowedFd) {
        let entry =
            opcode::Accept::new(Fd(socket.as_raw_fd()), std::ptr::null_mut(), std::ptr::null_mut());
        self.push(entry.flags(libc::SOCK_CLOEXEC).build(), Operation::Accept { listener });
    }

    /// The socket must stay open until the completion. So must that of a `send`.
    pub fn receive(
        &mut self,
        connection: ConnectionKey,
        socket: BorrowedFd,
        Appetite { large, more }: Appetite,
    ) {
        self.buffers[usize::from(large)].wanted += 1;
        let entry = opcode::Recv::new(Fd(socket.as_raw_fd()), std::ptr::null_mut(), 0)
            .buf_group(large.into());
        let entry = entry
            .ioprio(if more { 0 } else { POLL_FIRST })
            .build()
            .flags(squeue::Flags::BUFFER_SELECT);
        self.push(entry, Operation::Receive { connection, large });
    }

    pub fn send(&mut self, connection: ConnectionKey, socket: BorrowedFd, output: Output) {
        self.send_rest(Sending {
            connection,
            socket: Fd(socket.as_raw_fd()),
            output,
            sent_bytes: 0,
            vectored: None,
        });
    }

    fn send_rest(&mut self, mut sending: Sending) {
        let entry = sending.entry();
        self.push(entry, Operation::Send(sending));
    }

    fn push(&mut self, entry: squeue::Entry, operation: Operation) {
        let entry = entry.user_data(self.operations.insert(operation) as u64);
        // SAFETY: an entry points only into heap memory that its operation owns, and that stays
        // in `operations`, unchanged, until the completion.
        while unsafe { self.ring.submission().push(&entry) }.is_err() {
            self.submit();
        }
    }

    /// Whether `submit` and `complete` have anything to do. This makes no system call.
    pub fn has_work(&mut self) -> bool {
        let (_, submission, completion) = self.ring.split();
        submission.taskrun()
            || submission.cq_overflow()
            || !submission.is_empty()
            || !completion.is_empty()
    }

    /// Starts the queued operations, and finishes those whose sockets are ready.
    pub fn submit(&mut self) {
        let submission = self.ring.submission();
        if submission.is_empty() && !submission.taskrun() && !submission.cq_overflow() {
            return;
        }
        drop(submission);
        self.buffers.iter_mut().for_each(ReceiveBuffers::provide);
        expect_entered(self.ring.submit());
    }

    pub fn complete(&mut self, mut handle: impl FnMut(Completion)) {
        let mut completions = std::mem::take(&mut self.completions);
        completions.extend(self.ring.completion());
        for completion in completions.drain(..) {
            let result = completion.result();
            match self.operations.remove(completion.user_data() as usize) {
                Operation::Doorbell(count) => self.watch_doorbell(count),
                Operation::Accept { listener } => {
                    // SAFETY: a successful accept gives a new descriptor that nobody else owns.
                    let socket = (result >= 0).then(|| unsafe { OwnedFd::from_raw_fd(result) });
                    handle(Completion::Accepted {
                        listener,
                        socket: socket.ok_or_else(|| io::Error::from_raw_os_error(-result)),
                    });
                }
                Operation::Receive { connection, large } => {
                    self.complete_receive(connection, large, &completion, &mut handle)
                }
                Operation::Send(mut sending) => {
                    sending.sent_bytes += result.max(0) as usize;
                    if result > 0 && sending.sent_bytes < sending.output.len() {
                        self.send_rest(sending);
                    } else {
                        handle(Completion::Sent {
                            connection: sending.connection,
                            output: sending.output,
                            failed: result <= 0,
                        });
                    }
                }
            }
        }
        self.completions = completions;
    }

    fn complete_receive(
        &mut self,
        connection: ConnectionKey,
        large: bool,
        completion: &cqueue::Entry,
        handle: &mut impl FnMut(Completion),
    ) {
        let buffers = &mut self.buffers[usize::from(large)];
        buffers.wanted -= 1;
        let (length, flags) = (completion.result().max(0) as usize, completion.flags());
        let appetite =
            Appetite { large: length >= SMALL_BUFFERS.1 / 2, more: cqueue::sock_nonempty(flags) };
        let mut received =
            |bytes: &[u8]| handle(Completion::Received { connection, bytes, appetite });
        match cqueue::buffer_select(flags) {
            // SAFETY: this completion names the buffer, and is used only here.
            Some(id) => unsafe { buffers.consume(id, length, received) },
            None if completion.result() != -libc::ENOBUFS => received(&[]),
            None => handle(Completion::NoBuffer {
                connection,
                appetite: Appetite { large: false, more: true },
            }),
        }
    }
}

fn expect_entered(result: io::Result<usize>) {
    use libc::{EAGAIN, EBUSY, EINTR, ENOMEM, ETIME};
    if let Err(error) = result {
        let is_passing =
            matches!(error.raw_os_error(), Some(EINTR | EAGAIN | EBUSY | ENOMEM | ETIME));
        assert!(is_passing, "io_uring refuses submissions: {error}");
    }
}

impl Sending {
    fn entry(&mut self) -> squeue::Entry {
        let mut skip = self.sent_bytes;
        let mut unsent = self.output.slices().filter_map(|slice| {
            let rest = slice.get(skip..).filter(|rest| !rest.is_empty());
            skip = skip.saturating_sub(slice.len());
            rest
        });
        let first = unsent.next().expect("something is left to send");
        let Some(second) = unsent.next() else {
            return opcode::Send::new(self.socket, first.as_ptr(), first.len() as u32)
                .flags(libc::MSG_NOSIGNAL)
                .build();
        };
        let slices = [first, second].into_iter().chain(unsent).take(MOST_SLICES);
        let mut slices: Vec<_> = slices
            .map(|slice| libc::iovec {
                iov_base: slice.as_ptr().cast_mut().cast(),
                iov_len: slice.len(),
            })
            .collect();
        // SAFETY: all zeros is a valid `msghdr`: no address and no control data.
        let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
        (header.msg_iov, header.msg_iovlen) = (slices.as_mut_ptr(), slices.len() as _);
        let (header, _) = &**self.vectored.insert(Box::new((header, slices)));
        opcode::SendMsg::new(self.socket, header).flags(libc::MSG_NOSIGNAL as u32).build()
    }
}
