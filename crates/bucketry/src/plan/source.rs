//! A table as the engine sees it. Filters choose partitions and buckets here, before any file is opened.

mod buckets;
mod folders;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use bucketry_layout::types;
use bucketry_storage::Resources;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, Statistics};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};

pub use folders::open_filtered;

use crate::Lake;
use crate::dialect::engine_schema;
use crate::error::engine;
use crate::exec::scan::{Pruner, Selection};
use crate::exec::{Plan, listed};
use crate::table::{Table, Trust};

#[derive(Clone)]
pub struct Source {
    pub table: Arc<Table>,
    pub trust: Arc<Trust>,
    schema: SchemaRef,
    resources: Resources,
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.table.target)
    }
}

impl Source {
    pub fn new(lake: &Lake, table: Arc<Table>, trust: Arc<Trust>) -> Self {
        Self { schema: engine_schema(&table.definition.fields), table, trust, resources: lake.resources().clone() }
    }

    fn is_about_partitions(&self, filter: &Expr) -> bool {
        folders::decide(&self.table.dataset.partitions.fields, filter)
    }
}

#[async_trait]
impl TableProvider for Source {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let needs_rows = |part: &Expr| {
            Ok(matches!(
                part,
                Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::OuterReferenceColumn(..)
            ))
        };
        let support = |filter: &&Expr| {
            Ok(match filter.is_volatile() || filter.exists(needs_rows)? {
                true => TableProviderFilterPushDown::Unsupported,
                false if self.is_about_partitions(filter) => TableProviderFilterPushDown::Exact,
                false => TableProviderFilterPushDown::Inexact,
            })
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        session: &dyn Session,
        columns: Option<&[usize]>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Plan> {
        let (dataset, definition) = (&self.table.dataset, &self.table.definition);
        let (on_partitions, on_rows): (Vec<_>, Vec<_>) =
            filters.iter().partition(|filter| self.is_about_partitions(filter));
        let passing = folders::passing(&dataset.partitions, &on_partitions, session)?;
        let shown = |filters: &[&Expr]| {
            listed(filters.iter().map(|filter| filter.human_display())).chars().take(300).collect::<String>()
        };
        let mut notes = vec![
            format!("PartitionFilters: [{}]", shown(&on_partitions)),
            format!("PushedFilters: [{}]", shown(&on_rows)),
        ];
        let mut members: Vec<_> = (0..dataset.members.len())
            .filter(|&at| passing[dataset.members[at].partition] && dataset.members[at].facts.rows > 0)
            .collect();
        if let (Some(spec), Ok(of_members)) = (&definition.layout.buckets, &self.trust.buckets) {
            let selected = buckets::selected(spec, &definition.fields, &on_rows).map_err(engine)?;
            members.retain(|&at| selected[of_members[at] as usize]);
            notes.push(format!(
                "SelectedBucketsCount: {} out of {}",
                selected.iter().filter(|&&selected| selected).count(),
                spec.count()
            ));
        }

        let columns = columns.map_or_else(|| (0..self.schema.fields().len()).collect(), <[_]>::to_vec);
        let schema = Arc::new(self.schema.project(&columns)?);
        let fields = columns
            .iter()
            .map(|&at| types::field(definition.fields[at].name(), self.schema.field(at).data_type().clone()))
            .collect();
        // Files do not hold partition columns, or hold ones that the folder overrides.
        let stored = Arc::new(Schema::new(dataset.partitions.stored(self.schema.fields())));
        let known = DFSchema::try_from(stored.clone())?;
        let predicates =
            on_rows.iter().filter_map(|&filter| session.create_physical_expr(filter.clone(), &known).ok()).collect();

        let rows: usize = members.iter().map(|&at| dataset.members[at].facts.rows as usize).sum();
        let count = if on_rows.is_empty() { Precision::Exact(rows) } else { Precision::Inexact(rows) };
        let statistics = Statistics::new_unknown(&schema)
            .with_num_rows(count)
            .with_total_byte_size(Precision::Inexact(rows * super::row_bytes(&schema)));
        let selection = Selection {
            source: self.clone(),
            members,
            fields,
            schema,
            pruner: Pruner::new(predicates, stored),
            notes,
            resources: self.resources.clone(),
            files_read: 0.into(),
            bytes_read: Arc::default(),
        };
        Ok(Arc::new(selection).by_size().with_statistics(statistics.into()).plan())
    }
}
