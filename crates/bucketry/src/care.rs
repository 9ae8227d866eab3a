//! Looks after tables that exist: `doctor`, `compact`, `rewrite`, `vacuum` and `advise`.
//!
//! The decisions are `bucketry_care`'s. These modules gather its facts and carry out its plans.

mod advise;
mod compact;
mod doctor;
mod examine;
mod rewrite;
mod vacuum;
mod workload;

pub use advise::AdviseOptions;
pub use compact::{CompactOptions, Compacted};
pub use doctor::{Checkup, DoctorOptions};
pub use rewrite::RewriteOptions;
pub use vacuum::Quarantined;

use crate::Lake;

impl Lake {
    /// The flags that a printed command needs to see what this lake sees.
    fn flags(&self, uses_catalog: bool) -> Vec<String> {
        let config = self.config();
        let shown = |path: &std::path::Path| path.display().to_string();
        let flags = [
            ("--warehouse", (uses_catalog && config.names_warehouse()).then(|| shown(self.warehouse()))),
            ("--metastore", config.metastore.clone().filter(|_| uses_catalog)),
            ("--state-dir", config.state_dir.as_deref().map(shown)),
            ("--time-zone", Some(self.time_zone().name().to_owned()).filter(|name| name != "UTC")),
        ];
        flags.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten().collect()
    }
}
