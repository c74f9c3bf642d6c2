//! Talks to an echo server in the ways that make rustls hard to follow.
//!
//! Usage: rustls-echo PORT CA.der MODE THREADS CONNECTIONS
//! Each thread makes its connections one after another, going round the cipher suites.

use std::error::Error;
use std::io::{self, IoSlice, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::{env, fs, thread};

use rustls::crypto::{ring, CryptoProvider};
use rustls::{CipherSuite, ClientConfig, ClientConnection, RootCertStore, StreamOwned};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;
type Stream = StreamOwned<ClientConnection, Socket>;

const SUITES: [CipherSuite; 4] = [
    CipherSuite::TLS13_AES_128_GCM_SHA256,
    CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    CipherSuite::TLS13_CHACHA20_POLY1305_SHA256,
    CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
];
/// Over the 64 KB that rustls takes at once, so a write is accepted only in part.
const LARGE: usize = 100_000;

struct Socket {
    tcp: TcpStream,
    corrupt: bool,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.tcp.read(buffer)?;
        if self.corrupt && count > 0 {
            buffer[count - 1] ^= 1;
        }
        Ok(count)
    }
}

impl Write for Socket {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.tcp.write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.tcp.flush()
    }
}

#[allow(
    deprecated,
    reason = "ring builds in seconds, and its ciphers are what is probed"
)]
fn connect(port: u16, roots: &RootCertStore, suite: CipherSuite) -> Outcome<Stream> {
    let mut provider: CryptoProvider = ring::default_provider();
    provider.cipher_suites.retain(|each| each.suite() == suite);
    let version = provider.cipher_suites[0].version();
    let config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&[version])?
        .with_root_certificates(roots.clone())
        .with_no_client_auth();
    let connection = ClientConnection::new(Arc::new(config), "localhost".try_into()?)?;
    let tcp = TcpStream::connect(("127.0.0.1", port))?;
    tcp.set_nodelay(true)?;
    let corrupt = false;
    Ok(StreamOwned::new(connection, Socket { tcp, corrupt }))
}

/// Sends a head and a body in one vectored write, and reads them back.
fn exchange(stream: &mut Stream, head: &str, size: usize) -> Outcome<()> {
    let body: Vec<u8> = head.bytes().rev().cycle().take(size).collect();
    let mut slices = [IoSlice::new(head.as_bytes()), IoSlice::new(&body)];
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        let count = stream.conn.writer().write_vectored(rest)?;
        IoSlice::advance_slices(&mut rest, count);
        stream.flush()?;
    }
    let mut echo = vec![0; head.len() + size];
    stream.read_exact(&mut echo)?;
    assert_eq!(echo, [head.as_bytes(), &body].concat());
    Ok(())
}

fn converse(mut stream: Stream, mode: &str, name: &str) -> Outcome<()> {
    let head = format!("POST /{name} HTTP/1.1\r\n\r\n");
    match mode {
        "not-http" => return exchange(&mut stream, "\x01a protocol of our own", 10),
        "dribble" => {
            for letter in head.split_inclusive(|_| true) {
                exchange(&mut stream, letter, 0)?;
            }
        }
        _ => exchange(&mut stream, &head, 10)?,
    }
    // A connection moves, as it does when HTTP is upgraded to WebSocket.
    let mut stream = std::hint::black_box(Box::new(stream));
    match mode {
        "corrupt" => {
            stream.sock.corrupt = true;
            assert!(exchange(&mut stream, &head, 10).is_err());
            return Ok(());
        }
        "rekey" => stream.conn.refresh_traffic_keys()?,
        _ => {}
    }
    exchange(&mut stream, &head, LARGE)
}

fn main() -> Outcome<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [port, ca, mode, threads, connections] = &args[..] else {
        return Err("usage: rustls-echo PORT CA.der MODE THREADS CONNECTIONS".into());
    };
    let (port, threads, connections) = (port.parse()?, threads.parse()?, connections.parse()?);
    let mut roots = RootCertStore::empty();
    roots.add(fs::read(ca)?.into())?;
    let work = |thread: usize| -> Outcome<()> {
        for number in 0..connections {
            let stream = connect(port, &roots, SUITES[(thread + number) % SUITES.len()])?;
            converse(stream, mode, &format!("{thread}/{number}"))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|n| scope.spawn(move || work(n))).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap())
    })
}
