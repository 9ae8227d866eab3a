//! A query in a form from which another process makes the same plan.

use std::collections::BTreeMap;

use arrow::datatypes::Fields;
use bucketry_catalog::ViewDefinition;
use bucketry_layout::types;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Frame;
use crate::config::Settings;
use crate::dialect::{Assigned, Known};
use crate::lake::Temporary;
use crate::{Lake, Result};

/// What was done to a frame after its text was planned.
#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    Repartition(usize, Vec<String>),
    Ranges(usize, Vec<String>),
    Coalesce(usize),
    SortWithin(Vec<String>),
    Assign(#[serde(with = "types::as_json")] Fields, Vec<Assigned>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    text: String,
    pub(super) steps: Vec<Step>,
    pub(super) known: Known,
    settings: Settings,
    temporary: BTreeMap<String, ViewDefinition>,
    /// In microseconds since 1970.
    now: i64,
}

impl Recipe {
    pub(super) fn new(lake: &Lake, text: String, known: Known, now: DateTime<Utc>) -> Self {
        let query = |(name, view): (&String, &Temporary)| match view {
            Temporary::Query(view) => Some((name.clone(), view.clone())),
            Temporary::Held(_) => None,
        };
        let (settings, temporary) =
            (lake.settings().read().clone(), lake.views().read().iter().filter_map(query).collect());
        Self { text, steps: Vec::new(), known, settings, temporary, now: now.timestamp_micros() }
    }

    pub(super) fn now(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.now).unwrap_or_default()
    }

    /// Gives `lake` the query's session, and plans the query in it.
    pub fn frame(&self, lake: &Lake) -> Result<Frame> {
        *lake.settings().write() = self.settings.clone();
        *lake.views().write() =
            self.temporary.iter().map(|(name, view)| (name.clone(), Temporary::Query(view.clone()))).collect();
        let frame =
            Frame::plan_with(lake.clone(), bucketry_sql::parse_query(&self.text)?, self.known.clone(), self.now())?;
        self.steps.iter().try_fold(frame, |frame, step| frame.then(step.clone()))
    }
}
