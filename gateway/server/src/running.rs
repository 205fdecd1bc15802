//! Starting and stopping a gateway.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use mcp_pep_audit::record::{Record, Start, Stop};
use mcp_pep_audit::writer::{AuditMetrics, DiskReserve, Maintenance, Trail};
use mcp_pep_auth::keys::{Keys, KeysError};
use mcp_pep_console::ConsoleServices;
use mcp_pep_policy::yaml::Problems;
use mcp_pep_proxy::{Phase, Proxy, ProxyMetrics, Services, running_processes};
use mcp_pep_state::metrics::StoreMetrics;
use mcp_pep_state::store::Store;
use mcp_pep_state::sync::SharedState;
use opentelemetry_otlp::ExporterBuildError;
use prometheus_client::registry::Registry;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{AbortHandle, JoinSet};

use crate::config::{AppliedFiles, Config, Files, LastGoodTeams, StartupSettings};
use crate::gateway::{Gateway, Snapshot, SnapshotError};
use crate::listener::{serve_admin, serve_public};
use crate::reload::{self, FileWatch};
use crate::telemetry::{Metrics, Tracing, report_repeats};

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
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    #[error("cannot export traces: {0}")]
    Traces(ExporterBuildError),
    #[error("{0}")]
    Store(String),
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
        let (config, files) = reload::load(config_path, &[], &LastGoodTeams::new());
        let config = config?;

        let (public, bound) = listen(config.startup.listen)?;
        let (admin, admin_bound) = config.startup.admin.map(listen).transpose()?.unzip();
        let (gateway, maintenance) = build_gateway(config_path, &config, files, bound).await?;
        gateway.record_policies(&config, |policies| {
            Record::Start(Start {
                version: env!("CARGO_PKG_VERSION").into(),
                policies,
            })
        });
        gateway.publish(gateway.snapshot.load_full());
        gateway.services.state.sync_with_store().await;
        gateway.services.trail.flush();

        let mut tasks = JoinSet::new();
        let accepting = tasks.spawn(serve_public(gateway.clone(), public));
        if let Some(admin) = admin {
            tasks.spawn(serve_admin(gateway.clone(), admin));
        }
        spawn_background_tasks(&gateway, &mut tasks);
        let public_url = config.public_url_at(bound);
        let admin = admin_bound.map(|address| address.to_string());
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
        let is_idle =
            || gateway.metrics.connections.get() <= 0 && !gateway.services.has_open_calls();
        gateway.services.phase.send_replace(Phase::Draining);
        accepting.abort();
        tracing::info!("draining");
        let drain = gateway.snapshot.load().common.limits.drain;
        if !wait_until(drain, is_idle).await {
            tracing::warn!("limits.drain is over; the calls that remain are cut off");
        }
        gateway.services.phase.send_replace(Phase::Stopped);
        wait_until(Duration::from_secs(1), is_idle).await;
        tasks.shutdown().await;
        // A last sync stores the changes that this replica has just found.
        tokio::time::timeout(
            Duration::from_secs(1),
            gateway.services.state.sync_with_store(),
        )
        .await
        .ok();
        for backend in gateway.snapshot.load().backends() {
            backend.retire(None);
        }
        wait_until(Duration::from_secs(3), || running_processes() == 0).await;
        gateway.services.trail.append(&Record::Stop(Stop));
        maintenance.close().await;
        tokio::task::spawn_blocking(move || {
            if let Some(tracing) = &gateway.tracing {
                tracing.flush_and_stop();
            }
        })
        .await
        .ok();
        report_repeats();
        tracing::info!("stopped");
    }
}

/// Opens the keys, the audit trail and the store, and builds the first snapshot.
async fn build_gateway(
    config_path: &Path,
    config: &Config,
    files: Files,
    bound: SocketAddr,
) -> Result<(Arc<Gateway>, Maintenance), StartError> {
    let startup = config.startup.clone();
    let reserve = DiskReserve::in_folder(&startup.storage.state_dir);
    reserve.make_room();
    let keys = Arc::new(Keys::load_or_create(&startup.storage.keys_file)?);

    let mut registry = Registry::default();
    let proxy_metrics = ProxyMetrics::register(&mut registry);
    let audit_metrics = AuditMetrics::register(&mut registry);
    let store_metrics = StoreMetrics::register(&mut registry);
    let metrics = Metrics::new(registry);
    let applied_files = AppliedFiles::new(files.digests, config, Vec::new());
    metrics
        .last_reload_ok
        .set(applied_files.is_complete().into());
    let snapshot = Snapshot::build(config, bound, &keys, &metrics, None)?;
    let tracing = Tracing::from_environment(&config.proxy).map_err(StartError::Traces)?;

    let (trail, maintenance) = open_trail(&startup, &keys, reserve, audit_metrics)?;
    let store = match Store::open(&startup.storage.state_dir, startup.store.as_ref()).await {
        Ok(store) => store,
        Err(cause) => {
            maintenance.close().await;
            return Err(StartError::Store(cause));
        }
    };

    let state = Arc::new(SharedState::new(
        store,
        keys.clone(),
        trail.clone(),
        store_metrics,
    ));
    let tracer = tracing.as_ref().map(|tracing| tracing.tracer.clone());
    let services = Arc::new(Services::new(
        keys,
        trail.clone(),
        state.clone(),
        proxy_metrics,
        tracer,
    ));

    let gateway = Arc::new(Gateway {
        config_path: config_path.to_owned(),
        snapshot: ArcSwap::from_pointee(snapshot),
        started: SystemTime::now(),
        last_reload: Default::default(),
        retired: Default::default(),
        loaded_files: files.stamps.into(),
        applied_files: applied_files.into(),
        proxy: Arc::new(Proxy::new(services.clone())),
        console_services: Arc::new(ConsoleServices {
            trail,
            trail_reads: Default::default(),
            state,
            servers: ArcSwap::default(),
        }),
        services,
        startup,
        bound,
        metrics,
        tracing,
    });
    Ok((gateway, maintenance))
}

fn open_trail(
    startup: &StartupSettings,
    keys: &Arc<Keys>,
    reserve: DiskReserve,
    metrics: AuditMetrics,
) -> Result<(Arc<Trail>, Maintenance), StartError> {
    let folder = startup.storage.audit_dir();
    let unwritable = |error| StartError::Audit(folder.clone(), error);
    let trail = Trail::open(
        folder.clone(),
        startup.audit.clone(),
        keys.clone(),
        reserve,
        metrics,
    )
    .map_err(unwritable)?;
    let trail = Arc::new(trail);
    let maintenance = trail.start_threads().map_err(unwritable)?;
    Ok((trail, maintenance))
}

fn spawn_background_tasks(gateway: &Arc<Gateway>, tasks: &mut JoinSet<()>) {
    let services = &gateway.services;
    tasks.spawn(gateway.clone().maintain());
    tasks.spawn(services.trail.clone().run_group_commit());
    tasks.spawn(services.state.clone().sync_loop());
    tasks.spawn(services.state.clone().migrate_late_accounts());
    tasks.spawn(gateway.proxy.clone().maintain_open_calls());
    tasks.spawn(gateway.clone().refresh_keys());
    tasks.spawn(FileWatch::new(gateway.clone()).run());
}

/// Polls `is_done`, and returns false if `timeout` passes first.
async fn wait_until(timeout: Duration, is_done: impl Fn() -> bool) -> bool {
    let polling = async {
        while !is_done() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(timeout, polling).await.is_ok()
}
