//! The keys that signed the trail in `tests/gateway/audit/format-1`.

use std::fs;
use std::sync::LazyLock;

use mcp_pep_auth::keys::Keys;
use tempfile::TempDir;

pub const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../gateway/audit/format-1");

pub static KEYS: LazyLock<Keys> = LazyLock::new(|| {
    // The keys are loaded from a copy, so that nothing can write to the committed file.
    let folder = TempDir::new().unwrap();
    let copy = folder.path().join("keys.json");
    fs::copy(format!("{FORMAT_1}/keys.json"), &copy).unwrap();
    Keys::load(&copy).unwrap()
});
