//! One address that leads to whichever Redis node a test names, as a managed service's does.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::Redis;

pub struct Endpoint {
    pub url: String,
    node_port: Arc<AtomicU16>,
}

impl Endpoint {
    /// Starts an endpoint that leads to `node`, and whose `INFO` lacks the `hidden` fields.
    pub async fn start(node: &Redis, hidden: &'static [&'static str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Self {
            url: format!("redis://{}", listener.local_addr().unwrap()),
            node_port: Arc::new(node.port.into()),
        };
        let node_port = endpoint.node_port.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, node_port.load(Ordering::Relaxed), hidden));
            }
        });
        endpoint
    }

    /// Sends new connections to `node`. Open ones stay where they are, as after a change in DNS.
    pub fn lead_to(&self, node: &Redis) {
        self.node_port.store(node.port, Ordering::Relaxed);
    }
}

async fn relay(mut client: TcpStream, port: u16, hidden: &[&str]) -> std::io::Result<()> {
    let mut node = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    node.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (from_node, mut to_node) = node.split();
    let answers = async {
        let mut from_node = BufReader::new(from_node);
        let mut line = Vec::new();
        while from_node.read_until(b'\n', &mut line).await? > 0 {
            // The line becomes a comment, so that the answer keeps its length.
            if hidden
                .iter()
                .any(|field| line.starts_with(field.as_bytes()))
            {
                line[0] = b'#';
            }
            to_client.write_all(&line).await?;
            line.clear();
        }
        Ok(())
    };
    tokio::select! {
        ended = answers => ended,
        ended = tokio::io::copy(&mut from_client, &mut to_node) => ended.map(drop),
    }
}
