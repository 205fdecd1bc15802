//! An HTTP server on loopback that records requests and sends canned responses.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) headers: HashMap<String, String>,
    pub(crate) form: HashMap<String, String>,
}

#[derive(Default)]
struct State {
    responses: HashMap<String, (u16, String)>,
    requests: Vec<Request>,
}

/// The server stops with the test's runtime. A path with no response gets 404.
pub(crate) struct MockServer {
    pub(crate) origin: String,
    state: Arc<Mutex<State>>,
}

impl MockServer {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::default());
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                serve(BufReader::new(stream), &shared).await;
            }
        });
        Self { origin, state }
    }

    pub(crate) fn url(&self, path: &str) -> Url {
        format!("{}{path}", self.origin).parse().unwrap()
    }

    pub(crate) fn respond(&self, path: &str, status: u16, body: impl ToString) {
        self.state
            .lock()
            .responses
            .insert(path.into(), (status, body.to_string()));
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }
}

async fn serve(mut stream: BufReader<TcpStream>, state: &Mutex<State>) {
    let request = read_request(&mut stream).await;
    let response = state.lock().responses.get(&request.path).cloned();
    let (status, body) = response.unwrap_or((404, String::new()));
    state.lock().requests.push(request);
    let text = format!(
        "HTTP/1.1 {status} Mock\r\nconnection: close\r\nlocation: /moved\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    // The client hangs up on a response that is too large.
    stream.write_all(text.as_bytes()).await.ok();
}

async fn read_request(stream: &mut BufReader<TcpStream>) -> Request {
    let mut request_line = String::new();
    stream.read_line(&mut request_line).await.unwrap();
    let words: Vec<_> = request_line.split(' ').collect();

    let mut headers = HashMap::new();
    loop {
        let mut line = String::new();
        stream.read_line(&mut line).await.unwrap();
        let Some((name, value)) = line.split_once(':') else {
            break;
        };
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }

    let length = headers
        .get("content-length")
        .map_or(0, |text| text.parse().unwrap());
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await.unwrap();
    Request {
        method: words[0].into(),
        path: words[1].into(),
        headers,
        form: url::form_urlencoded::parse(&body).into_owned().collect(),
    }
}
