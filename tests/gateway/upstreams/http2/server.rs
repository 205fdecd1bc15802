//! An HTTP/2 server that writes its own frames, so that a test decides each stream's fate.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
/// `:status: 200` and `content-type: application/json`, in HPACK.
const RESPONSE_HEAD: &[u8] = b"\x88\x0f\x10\x10application/json";
/// SETTINGS_MAX_CONCURRENT_STREAMS is 1.
const ONE_STREAM_AT_A_TIME: &[u8] = &[0, 3, 0, 0, 0, 1];

pub const NO_ERROR: u32 = 0;
pub const INTERNAL_ERROR: u32 = 2;
pub const REFUSED_STREAM: u32 = 7;
pub const CANCEL: u32 = 8;

/// What the server does with one request.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Answer,
    Reset(u32),
    /// GOAWAY with this code names an earlier stream as the last.
    GoAwayBefore(u32),
    /// GOAWAY with this code names this stream as the last, and the connection closes.
    GoAwayAfter(u32),
    Close,
    /// The connection stays open, and nothing more is written to it.
    Silence,
    /// After two pings, GOAWAY names this stream as the last, and the stream is answered.
    AnswerLast,
}

#[derive(Default)]
pub struct Script {
    /// The fates of the next requests. Any further one is answered.
    pub fates: VecDeque<Fate>,
    /// The body of each request that has arrived.
    pub bodies: Vec<String>,
}

/// Returns the server's URL, and its script.
pub async fn start() -> (String, Arc<Mutex<Script>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let script = Arc::<Mutex<Script>>::default();
    let shared = script.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(Connection(socket).serve(shared.clone()));
        }
    });
    (url, script)
}

struct Connection(TcpStream);

struct Frame {
    kind: u8,
    flags: u8,
    stream: u32,
    payload: Vec<u8>,
}

impl Connection {
    async fn serve(mut self, script: Arc<Mutex<Script>>) -> io::Result<()> {
        let mut preface = [0; 24];
        self.0.read_exact(&mut preface).await?;
        self.write(SETTINGS, 0, 0, ONE_STREAM_AT_A_TIME).await?;
        loop {
            // A request's body is small enough for one frame.
            let Frame {
                stream, payload, ..
            } = self.read_until(DATA).await?;
            script
                .lock()
                .bodies
                .push(String::from_utf8(payload).unwrap());
            let fate = script.lock().fates.pop_front().unwrap_or(Fate::Answer);
            match fate {
                Fate::Answer => self.answer(stream).await?,
                Fate::Reset(code) => {
                    self.write(RST_STREAM, 0, stream, &code.to_be_bytes())
                        .await?
                }
                Fate::GoAwayBefore(code) => self.go_away(stream.saturating_sub(2), code).await?,
                Fate::GoAwayAfter(code) => {
                    self.go_away(stream, code).await?;
                    self.0.shutdown().await?;
                }
                Fate::Close => return Ok(()),
                Fate::Silence => std::future::pending().await,
                Fate::AnswerLast => {
                    self.read_until(PING).await?;
                    self.read_until(PING).await?;
                    self.go_away(stream, NO_ERROR).await?;
                    self.answer(stream).await?;
                }
            }
        }
    }

    /// Acknowledges settings and pings meanwhile.
    async fn read_until(&mut self, kind: u8) -> io::Result<Frame> {
        loop {
            let length_and_kind = self.0.read_u32().await?;
            let mut frame = Frame {
                kind: length_and_kind as u8,
                flags: self.0.read_u8().await?,
                stream: self.0.read_u32().await?,
                payload: vec![0; length_and_kind as usize >> 8],
            };
            self.0.read_exact(&mut frame.payload).await?;
            match frame.kind {
                SETTINGS if frame.flags != ACK => self.write(SETTINGS, ACK, 0, &[]).await?,
                PING => self.write(PING, ACK, 0, &frame.payload).await?,
                _ => {}
            }
            if frame.kind == kind {
                return Ok(frame);
            }
        }
    }

    async fn write(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> io::Result<()> {
        let length = (payload.len() as u32).to_be_bytes();
        let frame = [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat();
        self.0.write_all(&frame).await
    }

    async fn answer(&mut self, stream: u32) -> io::Result<()> {
        self.write(HEADERS, END_HEADERS, stream, RESPONSE_HEAD)
            .await?;
        let body = br#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
        self.write(DATA, END_STREAM, stream, body).await
    }

    async fn go_away(&mut self, last_stream: u32, code: u32) -> io::Result<()> {
        let payload = [last_stream.to_be_bytes(), code.to_be_bytes()].concat();
        self.write(GOAWAY, 0, 0, &payload).await
    }
}
