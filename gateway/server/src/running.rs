//! Starting and stopping a gateway.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use mcp_pep_policy::yaml::Problems;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use crate::audit::{DiskReserve, Maintenance, Trail};
use crate::drift::AppliedFiles;
use crate::gateway::{Gateway, Phase};
use crate::keys::{Keys, KeysError};
use crate::limits::Blocks;
use crate::listener::{serve_admin, serve_public};
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::telemetry::{Metrics, Tracing, report_repeats};
use crate::upstream::running_processes;
use crate::watch::FileWatch;
use mcp_pep_wire::json::ObjectWriter;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] Problems),
    #[error(transparent)]
    Keys(#[from] KeysError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("cannot open the audit trail in {0}: {1}")]
    Audit(PathBuf, io::Error),
    #[error("{0}")]
    Setup(String),
}

/// A gateway that is serving.
pub struct Running {
    gateway: Arc<Gateway>,
    accepting: AbortHandle,
    tasks: JoinSet<()>,
    maintenance: Maintenance,
}

fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    let open = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(4096)?;
        let bound = listener.local_addr()?;
        Ok((listener, bound))
    };
    open().map_err(|error| StartError::Listen(address, error))
}

impl Running {
    pub async fn start(config_path: &Path) -> Result<Self, StartError> {
        let (config, files) = crate::reload::load(config_path, |_| {});
        let config = config?;
        let startup = config.startup.clone();
        let (public, bound) = listen(startup.listen)?;
        let (admin, admin_bound) = startup.admin.map(listen).transpose()?.unzip();
        let reserve = DiskReserve::in_folder(&startup.storage.state_dir);
        reserve.make_room();
        let keys = Arc::new(Keys::load_or_create(&startup.storage.keys_file)?);
        let metrics = Arc::new(Metrics::new());
        let applied_files = AppliedFiles::new(files.digests, &config, Vec::new());
        metrics
            .last_reload_ok
            .set(applied_files.is_complete().into());
        let snapshot = Snapshot::build(&config, bound, keys.clone(), &metrics, None)
            .map_err(StartError::Setup)?;
        let tracing = Tracing::from_environment()
            .map_err(|error| StartError::Setup(format!("cannot export traces: {error}")))?;

        let folder = startup.storage.audit_dir();
        let unwritable = |error| StartError::Audit(folder.clone(), error);
        let trail = Arc::new(
            Trail::open(
                folder.clone(),
                startup.audit.clone(),
                keys,
                reserve,
                metrics.clone(),
            )
            .map_err(unwritable)?,
        );
        let maintenance = trail.keep().map_err(unwritable)?;
        let store = match Store::open(&startup).await {
            Ok(store) => store,
            Err(cause) => {
                maintenance.close().await;
                return Err(StartError::Setup(cause));
            }
        };
        let gateway = Arc::new(Gateway {
            config_path: config_path.to_owned(),
            snapshot: ArcSwap::from_pointee(snapshot),
            retired: Default::default(),
            phase: watch::Sender::new(Phase::Serving),
            loaded_files: files.seen.into(),
            in_flight: Arc::default(),
            tasks: Default::default(),
            applied_files: applied_files.into(),
            open_calls: Arc::default(),
            syncing: Default::default(),
            blocks: Blocks::default(),
            store,
            startup,
            bound,
            trail,
            metrics,
            tracing,
        });
        gateway.announce(
            "start",
            &config,
            ObjectWriter::default().text("version", env!("CARGO_PKG_VERSION")),
        );
        gateway.sync_with_store().await;
        gateway.trail.flush();
        gateway.snapshot.load().bound_processes();

        let mut tasks = JoinSet::new();
        let accepting = tasks.spawn(serve_public(gateway.clone(), public));
        admin.map(|admin| tasks.spawn(serve_admin(gateway.clone(), admin)));
        tasks.spawn(gateway.clone().sweep());
        tasks.spawn(gateway.trail.clone().wake_waiters());
        tasks.spawn(gateway.clone().follow_store());
        tasks.spawn(gateway.clone().migrate_late_accounts());
        tasks.spawn(gateway.clone().follow_open_calls());
        tasks.spawn(gateway.clone().follow_keys());
        tasks.spawn(FileWatch::new(gateway.clone()).run());
        let (public_url, admin) = (
            config.public_url_at(bound),
            admin_bound.map(|address| address.to_string()),
        );
        tracing::info!(listen = %bound, admin, public_url, servers = config.servers.len(), "listening");
        Ok(Self {
            gateway,
            accepting,
            tasks,
            maintenance,
        })
    }

    pub fn public_url(&self) -> String {
        self.gateway.snapshot.load().common.public_url.clone()
    }

    /// Loads the files again. If one is wrong, nothing changes and the log says why.
    pub async fn reload(&self) {
        self.gateway.reload(Vec::new()).await;
    }

    /// Turns readiness off, ends open streams, and gives calls under way `limits.drain` to finish.
    pub async fn stop(self) {
        let Self {
            gateway,
            accepting,
            mut tasks,
            maintenance,
        } = self;
        let until_closed = |timeout| {
            tokio::time::timeout(timeout, async {
                while gateway.metrics.connections.get() > 0 || !gateway.in_flight.is_empty() {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            })
        };
        gateway.phase.send_replace(Phase::Draining);
        accepting.abort();
        tracing::info!("draining");
        if until_closed(gateway.snapshot.load().common.limits.drain)
            .await
            .is_err()
        {
            tracing::warn!("limits.drain is over; the calls that remain are cut off");
        }
        gateway.phase.send_replace(Phase::Stopped);
        until_closed(Duration::from_secs(1)).await.ok();
        tasks.shutdown().await;
        // What this replica has just found changed must outlast it.
        tokio::time::timeout(Duration::from_secs(1), gateway.sync_with_store())
            .await
            .ok();
        gateway
            .snapshot
            .load()
            .servers
            .values()
            .for_each(|route| route.upstream.retire(None));
        let processes_gone = async {
            while running_processes() > 0 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(3), processes_gone)
            .await
            .ok();
        gateway.trail.append("stop", &ObjectWriter::default());
        maintenance.close().await;
        tokio::task::spawn_blocking(move || {
            gateway.tracing.iter().for_each(Tracing::flush_and_stop)
        })
        .await
        .ok();
        report_repeats();
        tracing::info!("stopped");
    }
}
