use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use star_service::Registry;

#[derive(Default)]
pub(super) struct Metrics {
    pub(super) reports: Counter,
    pub(super) commits: Counter,
    pub(super) store_errors: Counter,
    pub(super) awaiting_aggregation: Gauge,
    pub(super) stored_bytes: Gauge,
}

impl Metrics {
    pub(super) fn registry(&self) -> Registry {
        let mut root = Registry::default();
        let registry = root.sub_registry_with_prefix("star_collector");
        registry.register("reports", "Reports stored", self.reports.clone());
        registry.register("commits", "Transactions that stored reports", self.commits.clone());
        registry.register(
            "store_errors",
            "Failed operations on the store",
            self.store_errors.clone(),
        );
        let awaiting = self.awaiting_aggregation.clone();
        registry.register(
            "epochs_awaiting_aggregation",
            "Sealed epochs not yet aggregated",
            awaiting,
        );
        registry.register(
            "stored_bytes",
            "Bytes of reports not yet purged",
            self.stored_bytes.clone(),
        );
        root
    }
}
