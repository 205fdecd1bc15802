//! The `limits` settings.

use std::time::Duration;

use mcp_pep_auth::token::TokenLimits;
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Problem};
use mcp_pep_wire::json::Depth;

/// The Rust type of a limit of this shape.
macro_rules! limit_type {
    (Size) => {
        usize
    };
    (Count) => {
        usize
    };
    (Duration) => {
        Duration
    };
}

/// Declares the table, the struct and its loader from one list. `where` names a further check.
macro_rules! limits {
    ($($name:ident: $shape:ident = $default:literal $(where $check:ident)?, $about:literal;)*) => {
        keys! { pub LIMIT_KEYS { $($name: $shape = $default, $about;)* } }

        #[derive(Clone, Copy, Debug)]
        pub struct Limits {
            $(#[doc = $about] pub $name: limit_type!($shape),)*
        }

        impl Default for Limits {
            /// A default that does not parse is zero here. The server's tests rule that out, and
            /// loading a file reports it.
            fn default() -> Self {
                let fields = Fields::absent(&LIMIT_KEYS);
                Self { $($name: fields.value(stringify!($name)).unwrap_or_default(),)* }
            }
        }

        impl Limits {
            /// Reads a section of [`LIMIT_KEYS`]. With [`Fields::absent`], this gives the defaults.
            pub fn from_fields(fields: &Fields<'_, '_>) -> Result<Self, Problem> {
                Ok(Self {$(
                    $name: {
                        $($check(fields, stringify!($name))?;)?
                        fields.value(stringify!($name))?
                    },
                )*})
            }
        }
    };
}

limits! {
    request_size: Size = "16MiB", "The largest request body.";
    answer_size: Size = "64MiB", "The largest answer that has to be held whole.";
    json_depth: Count = "128" where check_depth, "How deep JSON may nest, from 8 to 512.";
    token_size: Size = "32KiB", "The largest token.";
    header_size: Size = "64KiB", "A request's headers together.";
    buffered: Size = "256MiB", "All large messages in memory together.";
    token_cache: Size = "160MiB", "Memory for one server's verified tokens.";
    connections: Count = "30000", "Open connections from clients.";
    calls_per_server: Count = "15000", "Calls and streams open to one server.";
    calls_per_caller: Count = "1000", "Calls and streams that one caller has open.";
    pending_approvals: Count = "20", "One caller's calls that wait for approval.";
    approval_size: Size = "1MiB", "The largest arguments that can wait for approval.";
    header_timeout: Duration = "10s", "For a TLS handshake, and a request's headers.";
    body_timeout: Duration = "30s", "For a request's body.";
    idle_timeout: Duration = "2m", "How long a client's unused connection is kept.";
    keep_alive: Duration = "15s", "How often a silent event stream gets a comment.";
    drain: Duration = "25s", "How long calls may go on after SIGTERM.";
}

fn check_depth(fields: &Fields<'_, '_>, name: &str) -> Result<usize, Problem> {
    let message = format!("expected 8 to {}", Depth::MAX);
    fields.checked_value(name, |depth| (8..=Depth::MAX).contains(depth), &message)
}

impl Limits {
    pub fn for_tokens(&self) -> TokenLimits {
        TokenLimits {
            token_size: self.token_size,
            token_cache: self.token_cache,
        }
    }
}
