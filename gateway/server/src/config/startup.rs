//! The settings that only a restart can change.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use mcp_pep_audit::writer::AuditConfig;
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use mcp_pep_state::store::RedisConfig;

use super::address::socket_address;
use super::{Files, GATEWAY_KEYS, environment, store};

keys! {
    pub(super) ADMIN_KEYS {
        listen (required): Text, "Its address and port, such as 127.0.0.1:9090. It asks for no token.";
    }
    pub(super) AUDIT_KEYS {
        stdout: Flag, "Also prints each record.";
        retention: Duration, "Removes files that are older. Default: none is removed.";
        file_size: Size = "64MiB", "The size at which a new file starts.";
    }
}

/// A smaller file would be filled by the records that rotation and retention write themselves.
const MIN_AUDIT_FILE_SIZE: usize = 4 << 10;

#[derive(Clone)]
pub(crate) struct StartupSettings {
    pub(crate) listen: SocketAddr,
    pub(crate) admin: Option<SocketAddr>,
    pub(crate) storage: Storage,
    pub(crate) audit: AuditConfig,
    pub(crate) store: Option<RedisConfig>,
}

/// Where a gateway keeps what it must not lose.
#[derive(Clone, Debug)]
pub struct Storage {
    pub state_dir: PathBuf,
    pub keys_file: PathBuf,
}

impl StartupSettings {
    pub(super) fn read(file: &Fields<'_, '_>, files: &mut Files) -> Result<Self, Problem> {
        let audit = file.section("audit")?;
        Ok(Self {
            listen: file.read_or_default("listen", socket_address)?,
            admin: file.read("admin", admin_listen)?,
            storage: Storage::read(file, files)?,
            store: file.read("store", |node| store::read(node, files))?,
            audit: AuditConfig {
                stdout: audit.flag("stdout")?,
                retention: audit.optional("retention")?,
                file_size: audit.checked_value(
                    "file_size",
                    |size| *size >= MIN_AUDIT_FILE_SIZE,
                    "expected 4KiB or more",
                )?,
            },
        })
    }

    /// The names of the settings in which `other` differs.
    pub(crate) fn differences(&self, other: &Self) -> Vec<&'static str> {
        let settings = [
            ("listen", self.listen == other.listen),
            ("admin.listen", self.admin == other.admin),
            (
                "state_dir",
                self.storage.state_dir == other.storage.state_dir,
            ),
            (
                "keys_file",
                self.storage.keys_file == other.storage.keys_file,
            ),
            ("audit", self.audit == other.audit),
            ("store", self.store == other.store),
        ];
        settings
            .into_iter()
            .filter(|(_, same)| !same)
            .map(|(name, _)| name)
            .collect()
    }
}

impl Storage {
    /// Reads only these two settings, so that the trail can be read while a policy is broken.
    pub fn load(path: &Path) -> Result<Self, Problem> {
        read_part(path, &["state_dir", "keys_file"], Self::read)
    }

    fn read(file: &Fields<'_, '_>, files: &Files) -> Result<Self, Problem> {
        let state_dir = files.resolve(&file.value::<String>("state_dir")?);
        let keys_file = file
            .read("keys_file", Node::text)?
            .map(|path| files.resolve(path));
        Ok(Self {
            keys_file: keys_file.unwrap_or_else(|| state_dir.join("keys.json")),
            state_dir,
        })
    }

    pub fn audit_dir(&self) -> PathBuf {
        self.state_dir.join("audit")
    }
}

/// Reads only `admin.listen`, so that a gateway can be asked while its other settings are broken.
pub fn admin_address(path: &Path) -> Result<Option<SocketAddr>, Problem> {
    read_part(path, &["admin"], |file, _| file.read("admin", admin_listen))
}

fn admin_listen(node: &Node<'_>) -> Result<SocketAddr, Problem> {
    socket_address(node.fields(&ADMIN_KEYS)?.need("listen")?)
}

/// Reads the `needed` keys of `gateway.yaml`, whatever the state of the others.
fn read_part<T>(
    path: &Path,
    needed: &[&str],
    read: impl FnOnce(&Fields<'_, '_>, &Files) -> Result<T, Problem>,
) -> Result<T, Problem> {
    let mut files = Files::beside(path);
    let source = files.source_at(path)?;
    let root = environment::expand_needed(&source.parse()?, needed)?;
    read(&root.fields(&GATEWAY_KEYS)?, &files)
}
