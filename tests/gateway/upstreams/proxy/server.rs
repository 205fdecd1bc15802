//! An HTTP proxy that needs a password. It takes any host for 127.0.0.1.

use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const CREDENTIALS: &str = "ops@acme:s3cret/@:#% é";
/// The credentials as a URL has them.
pub const USER_INFO: &str = "ops%40acme:s3cret%2F%40%3A%23%25%20%C3%A9";

#[derive(Clone, Copy, PartialEq)]
pub enum Tunnels {
    Allowed,
    /// The proxy answers 403 before it looks at the password, as Squid does for ports other than 443.
    Refused,
}

pub struct ProxyServer {
    /// The proxy's host and port.
    pub address: String,
    passed: Arc<Mutex<Vec<String>>>,
}

impl ProxyServer {
    pub async fn start(tunnels: Tunnels) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap().to_string(),
            passed: Arc::default(),
        };
        let passed = proxy.passed.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(BufReader::new(socket), tunnels, passed.clone()));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("http://{USER_INFO}@{}", self.address)
    }

    /// Returns the method and the host of each request that the proxy let through, sorted and distinct.
    pub fn passed(&self) -> Vec<String> {
        let mut passed = self.passed.lock().clone();
        passed.sort();
        passed.dedup();
        passed
    }
}

async fn serve(
    mut client: BufReader<TcpStream>,
    tunnels: Tunnels,
    passed: Arc<Mutex<Vec<String>>>,
) -> io::Result<()> {
    let mut head = String::new();
    while client.read_line(&mut head).await? > 2 {}
    let mut words = head.split(' ');
    let method = words.next().unwrap_or_default();
    let target = words
        .next()
        .unwrap_or_default()
        .trim_start_matches("http://");
    let authority = target.split('/').next().unwrap_or_default();
    let (host, port) = authority.split_once(':').unwrap_or_default();

    let (authorization, other_lines): (Vec<_>, Vec<_>) = head
        .split_inclusive('\n')
        .partition(|line| line.to_lowercase().starts_with("proxy-authorization:"));
    let expected = format!(" Basic {}\r\n", BASE64_STANDARD.encode(CREDENTIALS));
    let is_named = head.to_lowercase().contains("user-agent: mcp-pep/");
    if !is_named || (method == "CONNECT" && tunnels == Tunnels::Refused) {
        return refuse(client, "403 Forbidden").await;
    }
    if !authorization.iter().any(|line| line.ends_with(&expected)) {
        return refuse(client, "407 Proxy Authentication Required").await;
    }

    passed.lock().push(format!("{method} {host}"));
    let mut server = TcpStream::connect(format!("127.0.0.1:{port}")).await?;
    if method == "CONNECT" {
        client
            .write_all(b"HTTP/1.0 200 Connection established\r\nVia: test\r\n\r\n")
            .await?;
    } else {
        let forwarded = other_lines
            .concat()
            .replacen(&format!("http://{authority}"), "", 1)
            .replacen("\r\n", "\r\nconnection: close\r\n", 1);
        server.write_all(forwarded.as_bytes()).await?;
    }
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

async fn refuse(mut client: BufReader<TcpStream>, status: &str) -> io::Result<()> {
    let response = format!("HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
    client.write_all(response.as_bytes()).await?;
    // Closing with a body unread would reset the connection.
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await?;
    Ok(())
}
