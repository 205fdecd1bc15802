//! A client for what an HTTP library will not send.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

pub struct RawConnection(TcpStream);

impl RawConnection {
    pub async fn open(gateway: &GatewayProcess, first_bytes: &str) -> Self {
        let address = gateway.origin.trim_start_matches("http://");
        let mut socket = Self(TcpStream::connect(address).await.unwrap());
        socket.send(first_bytes).await;
        socket
    }

    /// Opens a connection and sends the head of a POST, with these header lines.
    pub async fn post(gateway: &GatewayProcess, token: &str, lines: &str) -> Self {
        let head = "POST /s/mcp HTTP/1.1\r\nhost: gateway.test\r\ncontent-type: application/json";
        Self::open(
            gateway,
            &format!("{head}\r\nauthorization: Bearer {token}\r\n{lines}\r\n\r\n"),
        )
        .await
    }

    pub async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    pub async fn stop_sending(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    /// Reads until the gateway closes the connection.
    pub async fn rest(mut self) -> String {
        let mut text = String::new();
        tokio::time::timeout(TIMEOUT, self.0.read_to_string(&mut text))
            .await
            .expect("still open")
            .unwrap();
        text
    }

    /// Reads the head of one response, and returns its status.
    pub async fn status(&mut self) -> u16 {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let byte = tokio::time::timeout(TIMEOUT, self.0.read_u8())
                .await
                .unwrap();
            head.push(byte.unwrap());
        }
        str::from_utf8(&head[9..12]).unwrap().parse().unwrap()
    }

    pub async fn until_closed(mut self) {
        tokio::time::timeout(TIMEOUT, self.0.read_to_end(&mut Vec::new()))
            .await
            .expect("still open")
            .ok();
    }
}
