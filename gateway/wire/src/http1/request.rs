//! Writing the head of a request.

use http::{HeaderName, HeaderValue, Method, Uri, header};

/// Most heads fit in this, with a token among their headers.
const USUAL_BYTES: usize = 1024;

/// The head of a request. Its parts come as types that cannot contain a line end.
pub struct RequestHead(Vec<u8>);

impl RequestHead {
    /// Begins a request to the server that `url` names.
    pub fn to_server(method: &Method, url: &Uri) -> Self {
        let path = url.path_and_query().map_or("/", |path| path.as_str());
        Self::new(method, path, url)
    }

    /// Begins a request that a proxy is to forward to `url`.
    pub fn to_proxy(method: &Method, url: &Uri) -> Self {
        Self::new(method, &url.to_string(), url)
    }

    fn new(method: &Method, target: &str, url: &Uri) -> Self {
        let mut bytes = Vec::with_capacity(USUAL_BYTES);
        bytes.extend_from_slice(method.as_str().as_bytes());
        bytes.push(b' ');
        bytes.extend_from_slice(target.as_bytes());
        bytes.extend_from_slice(b" HTTP/1.1\r\n");
        let mut head = Self(bytes);
        let host = url.authority().map_or("", |host| host.as_str());
        head.line(&header::HOST, host.as_bytes());
        head
    }

    /// Adds a header, unless it could contradict the request's target or its length.
    pub fn header(&mut self, name: &HeaderName, value: &HeaderValue) {
        if !matches!(
            *name,
            header::HOST | header::CONTENT_LENGTH | header::TRANSFER_ENCODING
        ) {
            self.line(name, value.as_bytes());
        }
    }

    /// Ends the head of a request whose body has this many bytes.
    pub fn finish(mut self, body_length: usize) -> Vec<u8> {
        if body_length > 0 {
            let mut digits = itoa::Buffer::new();
            self.line(
                &header::CONTENT_LENGTH,
                digits.format(body_length).as_bytes(),
            );
        }
        self.0.extend_from_slice(b"\r\n");
        self.0
    }

    fn line(&mut self, name: &HeaderName, value: &[u8]) {
        self.0.extend_from_slice(name.as_str().as_bytes());
        self.0.extend_from_slice(b": ");
        self.0.extend_from_slice(value);
        self.0.extend_from_slice(b"\r\n");
    }
}
