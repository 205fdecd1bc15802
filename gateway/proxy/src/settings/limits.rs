//! The `limits` settings.

use std::time::Duration;

use mcp_pep_auth::token::TokenLimits;
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Node, Problem};
use mcp_pep_wire::json::Depth;

macro_rules! limits {
    ($(#[doc = $about:literal] $name:ident: $kind:ty = $default:expr, $read:expr, $shape:ident;)*) => {
        keys! { pub LIMIT_KEYS { $($name: $shape, $about.trim_ascii();)* } }

        #[derive(Clone, Copy, Debug)]
        pub struct Limits {
            $(pub $name: $kind,)*
        }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Limits {
            pub fn read(node: &Node<'_>) -> Result<Self, Problem> {
                let fields = node.fields(&LIMIT_KEYS)?;
                Ok(Self { $($name: fields.read(stringify!($name), $read)?.unwrap_or($default),)* })
            }
        }
    };
}

limits! {
    /// The largest request body. Default 16MiB.
    request_size: usize = 16 << 20, Node::size, Size;
    /// The largest answer that has to be held whole. Default 64MiB.
    answer_size: usize = 64 << 20, Node::size, Size;
    /// How deep JSON may nest, from 8 to 512. Default 128.
    json_depth: usize = 128, depth, Count;
    /// The largest token. Default 32KiB.
    token_size: usize = 32 << 10, Node::size, Size;
    /// A request's headers together. Default 64KiB.
    header_size: usize = 64 << 10, Node::size, Size;
    /// All large messages in memory together. Default 256MiB.
    buffered: usize = 256 << 20, Node::size, Size;
    /// Memory for one server's verified tokens. Default 32MiB.
    token_cache: usize = 32 << 20, Node::size, Size;
    /// Open connections from clients. Default 30000.
    connections: usize = 30_000, Node::count, Count;
    /// Calls and streams open to one server. Default 15000.
    calls_per_server: usize = 15_000, Node::count, Count;
    /// Calls and streams that one caller has open. Default 1000.
    calls_per_caller: usize = 1_000, Node::count, Count;
    /// One caller's calls that wait for approval. Default 20.
    pending_approvals: usize = 20, Node::count, Count;
    /// The largest arguments that can wait for approval. Default 1MiB.
    approval_size: usize = 1 << 20, Node::size, Size;
    /// For a TLS handshake, and a request's headers. Default 10s.
    header_timeout: Duration = Duration::from_secs(10), Node::duration, Duration;
    /// For a request's body. Default 30s.
    body_timeout: Duration = Duration::from_secs(30), Node::duration, Duration;
    /// How long a client's unused connection is kept. Default 2m.
    idle_timeout: Duration = Duration::from_secs(120), Node::duration, Duration;
    /// How often a silent event stream gets a comment. Default 15s.
    keep_alive: Duration = Duration::from_secs(15), Node::duration, Duration;
    /// How long calls may go on after SIGTERM. Default 25s.
    drain: Duration = Duration::from_secs(25), Node::duration, Duration;
}

fn depth(node: &Node<'_>) -> Result<usize, Problem> {
    Some(node.count()?)
        .filter(|depth| (8..=Depth::MAX).contains(depth))
        .ok_or_else(|| node.problem(format!("expected 8 to {}", Depth::MAX)))
}

impl Limits {
    pub fn for_tokens(&self) -> TokenLimits {
        TokenLimits {
            token_size: self.token_size,
            token_cache: self.token_cache,
        }
    }
}
