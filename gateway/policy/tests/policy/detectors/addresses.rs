//! E-mail addresses, IP addresses and links.

use mcp_pep_policy::detect::Detector;

use super::check;

#[test]
fn email_addresses_are_found_whole() {
    check(
        Detector::Email,
        &[
            "«a@example.com»",
            "<«first.last+tag@mail.example.co.uk»>.",
            "'«o'brien@example.com»'",
            "b'«a@example.com»'",
            "«josé@exämple.com»",
            "请联系«bo@example.com»获取",
            "«用户@例子.中国»",
            "to\\n«ada@example.com»",
            "+«ada@example.com»",
            "?to=«ada%40example.com»&x=1",
            "mailto:«ada@example.com»",
            "«a@example.com»,«b@example.com»",
            "see...«a@example.com»--ok",
            "react@18.2.0",
            "@types/node",
            "logo@2x.png",
            "root@localhost",
            "git@example.com:team/repo.git",
            "a @ b.com",
        ],
    );
}

#[test]
fn ip_addresses_are_told_from_versions_and_code() {
    check(
        Detector::Ip,
        &[
            "«192.0.2.1»",
            "at «192.0.2.1»:8080.",
            "«10.0.0.0»/8",
            "«10.0.0.1»-«10.0.0.9»",
            "«2001:db8::1»",
            "[«::1»]:80",
            "«fe80::1»%eth0",
            "«2001:0db8:0000:0000:0000:ff00:0042:8329».",
            "«::ffff:192.0.2.1»",
            "«2001:db8::»/32",
            "addr:«2001:db8::2»: refused",
            "256.1.1.1",
            "1.2.3",
            "1.3.6.1.4.1.311",
            "v1.2.3.4",
            "version 1.2.3.4",
            "12:30:45",
            "00:1a:2b:3c:4d:5e",
            "Face::add",
            "f64::E",
            "x[::1]",
            "x[1::2]",
            "a :: b",
            "00:1a:2b:3c:4d:5e:6f:70",
        ],
    );
}

#[test]
fn links_have_no_closing_punctuation() {
    check(
        Detector::Url,
        &[
            "see «https://example.com/a?b=1&c=2#d».",
            "(«http://example.com/a_(b)»)",
            "[x](«https://example.com/a»), y",
            "«www.example.com/page»!",
            "'«www.example.com»'",
            "«example.com», «example.co.uk»?",
            "«example.com:8080/a»",
            "**«https://example.com»**",
            "<«HTTPS://EXAMPLE.COM/»>",
            "请看«https://example.com/a»。",
            "«https://example.com/a»\\nnext",
            "«docs.rs/regex»",
            "«example.co.id»",
            "«192.0.2.1/admin»",
            "«http://localhost:3000»",
            "a\\n«www.example.com»",
            "«https://example.com/a»,«https://example.com/b»",
            "see...«example.com»",
            "«www.my-site-123.com»",
            "“«example.org»”",
        ],
    );
}

#[test]
fn a_link_is_never_taken_for_a_shorter_one() {
    check(
        Detector::Url,
        &[
            "«www.example.com.example.net»",
            "«www.example.com@example.net»",
            "«https://example.com@example.net/»",
            "«https://example.com,x@example.net/»",
            "«https://example.com\u{200b}.example.net»",
            "«www.exаmple.com»",
            "«example.com?q=1»",
            "«example.sh?q=1»",
            "«example.rodeo/a»",
            "«log.example.Io»",
        ],
    );
}

#[test]
fn file_names_and_code_are_not_links() {
    check(
        Detector::Url,
        &[
            "notes.txt",
            "main.rs",
            "README.md",
            "setup.py",
            "run.sh",
            "archive.tar.gz",
            "libc.so.6",
            "user.id",
            "user.name",
            "logger.info(x)",
            "self.app",
            "e.g. this",
            "1.5",
            "10.0.0.0/8",
            "ada@example.com",
            "done.It was",
            "https://",
            "Node.js",
            "from spacy.lang.nl import Dutch",
            "conf.d/site",
            "items.length/2",
        ],
    );
}
