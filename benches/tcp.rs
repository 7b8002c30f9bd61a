//! What loopback TCP allows with no broker at all: an echo, in the shapes of the workloads that
//! the kernel bounds. Each end is a thread that polls without sleeping, so give it two idle cores.

use std::io::{ErrorKind, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

const DURATION: Duration = Duration::from_secs(2);
const READ_BYTES: usize = 256 << 10;

/// Connections, bytes in a message, and messages that each connection has under way.
#[derive(Clone, Copy)]
struct Shape(usize, usize, usize);

const SHAPES: [(&str, Shape); 6] = [
    ("medium", Shape(1, 28 << 10, 100)),
    ("large", Shape(1, 1 << 20, 16)),
    ("ordinary", Shape(64, 768, 1)),
    ("prefetch-1", Shape(8, 512, 1)),
    ("get", Shape(4, 320, 1)),
    ("request-reply", Shape(16, 384, 1)),
];

struct End {
    socket: TcpStream,
    owed_bytes: usize,
}

impl End {
    fn new(socket: TcpStream, owed_bytes: usize) -> Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, owed_bytes })
    }

    /// Sends as much as it receives, and returns how much that is.
    fn echo(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let received = or_zero(self.socket.read(buffer))?;
        self.owed_bytes += received;
        if self.owed_bytes > 0 {
            let bytes = &buffer[..self.owed_bytes.min(READ_BYTES)];
            self.owed_bytes -= or_zero(self.socket.write(bytes))?;
        }
        Ok(received)
    }
}

fn or_zero(transfer: Result<usize>) -> Result<usize> {
    transfer.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(0) } else { Err(error) })
}

/// Returns how many bytes came in.
fn echo_for_a_while(ends: &mut [End]) -> Result<usize> {
    let (started, mut buffer, mut bytes) = (Instant::now(), vec![0; READ_BYTES], 0);
    while started.elapsed() < DURATION {
        bytes += ends.iter_mut().map(|end| end.echo(&mut buffer)).sum::<Result<usize>>()?;
    }
    Ok(bytes)
}

fn round_trips_per_second(Shape(connections, bytes, under_way): Shape) -> Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    // As the broker does on loopback.
    socket2::SockRef::from(&listener).set_tcp_congestion(b"reno")?;
    let (mut clients, mut servers) = (Vec::new(), Vec::new());
    for _ in 0..connections {
        clients.push(End::new(TcpStream::connect(listener.local_addr()?)?, bytes * under_way)?);
        servers.push(End::new(listener.accept()?.0, 0)?);
    }
    let returned_bytes = std::thread::scope(|scope| {
        let server = scope.spawn(|| echo_for_a_while(&mut servers));
        let returned_bytes = echo_for_a_while(&mut clients);
        server.join().expect("it does not panic").and(returned_bytes)
    })?;
    Ok(returned_bytes as f64 / bytes as f64 / DURATION.as_secs_f64())
}

fn main() -> Result<()> {
    for (name, shape) in SHAPES {
        println!("{name:14}{:>9.0} round trips/s", round_trips_per_second(shape)?);
    }
    Ok(())
}
