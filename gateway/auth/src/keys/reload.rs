//! Following the keys file in a running gateway, so that a rotation needs no reload of the
//! configuration.

use std::sync::Arc;

use jiff::Timestamp;
use mcp_pep_common::file_stamp::FileStamp;

use super::audit_keys::AuditKey;
use super::file::KeysFile;
use super::secret_ring::SecretRing;
use super::signing_keys::Signers;
use super::{Keys, KeysError};

pub(super) struct ReloadState {
    /// The stamp of the file when it was last read without an error.
    pub(super) stamp: Option<FileStamp>,
    /// The reason that the last reload failed, remembered so that it is logged only once.
    pub(super) last_error: String,
}

impl Keys {
    /// Reads the file again if it has changed, and lets a waiting secret seal once it is due.
    pub fn refresh(&self) {
        // The lock is held throughout, so that an older reading never replaces a newer one.
        let mut state = self.reload.lock();
        let stamp = FileStamp::of(&self.path);
        if state.stamp != stamp {
            match self.read_again() {
                Ok(()) => {
                    state.stamp = stamp;
                    state.last_error.clear();
                }
                Err(error) => {
                    let cause = error.to_string();
                    if cause != state.last_error {
                        tracing::warn!(
                            cause,
                            "cannot read the keys file again; the last good keys stay in use"
                        );
                    }
                    state.last_error = cause;
                }
            }
        }
        self.start_due_secret();
    }

    fn read_again(&self) -> Result<(), KeysError> {
        let file = KeysFile::read_upgraded(&self.path)?;
        let invalid = || KeysError::invalid_key(&self.path);
        let signers = Signers::from_file(&file).filter(|signers| !signers.keys.is_empty());
        let signers = signers.ok_or_else(invalid)?;
        let secrets = SecretRing::new(&file.secrets, Timestamp::now()).ok_or_else(invalid)?;
        let audit = AuditKey::from_file(&file).ok_or_else(invalid)?;

        // The keys of another file would end every session and break the trail's chain.
        let is_successor = self.sealer.secrets.load().is_continued_by(&file.secrets)
            && self.audit.load().is_continued_by(&audit);
        if is_successor {
            self.use_secrets(secrets);
            self.audit.store(Arc::new(audit));
        } else {
            tracing::warn!(
                "the keys file was replaced by another or an older one; its secrets and its audit key are not used until a restart"
            );
        }
        let keys = signers.keys.len();
        self.signers.store(Arc::new(signers));
        tracing::info!(keys, "the signing keys were read again");
        Ok(())
    }

    fn start_due_secret(&self) {
        let now = Timestamp::now();
        let secrets = self.sealer.secrets.load_full();
        if secrets.is_outdated(now)
            && let Some(secrets) = SecretRing::new(&secrets.stored, now)
        {
            self.use_secrets(secrets);
        }
    }

    /// Each change is logged, so that an operator can tell when it has reached a replica.
    fn use_secrets(&self, secrets: SecretRing) {
        let ids = |ring: &SecretRing| -> Vec<String> {
            ring.opening().map(|secret| secret.id.clone()).collect()
        };
        let seals = secrets.current.id.clone();
        let opens = ids(&secrets);
        let previous = self.sealer.secrets.swap(Arc::new(secrets));
        if opens != ids(&previous) {
            tracing::info!(seals, opens = opens.join(" "), "the secrets changed");
        }
    }
}
