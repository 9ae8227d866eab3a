//! Reads from queries' plans which columns they filter, join and group on.

use std::sync::Arc;

use bucketry_care::advise::{Reference, Subject, Usage, Workload};
use bucketry_layout::{names, refuse};
use bucketry_sql::Statement;
use bucketry_storage::Source;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, TableScan};

use crate::lake::Temporary;
use crate::plan::{self, Held, lineage};
use crate::target::Target;
use crate::{Error, Frame, Lake, Result};

struct Reader<'a> {
    subjects: &'a [Subject],
    /// For each subject, the table that it is.
    targets: Vec<Option<Target>>,
    workload: Workload,
    query: usize,
}

impl Lake {
    /// `rows` are the subjects'. Nothing is read from them, and no statement changes the lake.
    pub(super) fn workload(&self, text: &str, subjects: &[Subject], rows: &[Arc<dyn Source>]) -> Result<Workload> {
        let scratch = self.fork();
        scratch.settings().write().bucketing = false;
        for (subject, rows) in subjects.iter().zip(rows).filter(|(subject, _)| subject.is_external.is_none()) {
            if scratch.views().write().insert(subject.name.clone(), Temporary::Held(rows.clone())).is_some() {
                refuse!(
                    "two sources go by the name {}. Give the files of one table as one folder or glob.",
                    subject.name
                );
            }
        }
        let targets = subjects.iter().map(|subject| subject.is_external.and_then(|_| self.target(&subject.name).ok()));
        let mut reader = Reader { subjects, targets: targets.collect(), workload: Workload::default(), query: 0 };
        for (number, statement) in bucketry_sql::parse(text)?.into_iter().enumerate() {
            let plan = match statement {
                Statement::Query(query) => Some(query),
                Statement::Insert(insert) => Some(insert.query),
                Statement::CreateTable(table) => table.query,
                Statement::CreateView { name, columns, query, .. } => {
                    let name = name[name.len() - 1..].to_vec();
                    let view = Statement::CreateView {
                        name,
                        columns,
                        query,
                        temporary: true,
                        replace: true,
                        if_not_exists: false,
                    };
                    scratch.execute(view).map(|_| None)?
                }
                session @ (Statement::Use(_) | Statement::Set { .. }) => scratch.execute(session).map(|_| None)?,
                _ => None,
            };
            reader.query = number;
            match plan.map(|query| Frame::plan(&scratch, query)?.optimized()) {
                Some(Ok(plan)) => drop(plan.apply_with_subqueries(|node| {
                    reader.visit(node);
                    Ok(TreeNodeRecursion::Continue)
                })?),
                Some(Err(cause @ (Error::Invalid(_) | Error::NotFound(_)))) => {
                    self.warn(format!("statement {} is left out of the advice: {cause}", number + 1));
                }
                Some(Err(other)) => return Err(other),
                None => {}
            }
        }
        Ok(reader.workload)
    }
}

impl Reader<'_> {
    fn reference(&self, scan: &TableScan, name: &str) -> Option<Reference> {
        let provider = source_as_provider(&scan.source).ok()?;
        let table = match (provider.downcast_ref::<Held>(), provider.downcast_ref::<plan::Source>()) {
            (Some(held), _) => {
                self.subjects.iter().position(|subject| subject.name == held.name && subject.is_external.is_none())
            }
            (_, source) => self
                .targets
                .iter()
                .position(|target| target.is_some() && target.as_ref() == source.map(|source| &source.table.target)),
        }?;
        Some((table, self.subjects[table].columns.iter().position(|column| names::same(&column.name, name))?))
    }

    fn column(&self, input: &LogicalPlan, expression: &Expr) -> Option<Reference> {
        let (scan, name) = lineage::of_expression(input, expression, true)?;
        self.reference(scan, name)
    }

    fn add(&mut self, column: Option<Reference>, usage: Usage) {
        column.into_iter().for_each(|column| self.workload.add(self.query, column, usage));
    }

    fn visit(&mut self, plan: &LogicalPlan) {
        match plan {
            LogicalPlan::TableScan(scan) => {
                for (column, usage) in scan.filters.iter().flat_map(filtered) {
                    self.add(column.try_as_col().and_then(|column| self.reference(scan, &column.name)), usage);
                }
            }
            LogicalPlan::Filter(filter) => {
                for (column, usage) in filtered(&filter.predicate) {
                    self.add(self.column(&filter.input, column), usage);
                }
            }
            LogicalPlan::Join(join) => {
                for (left, right) in &join.on {
                    if let Some(other) = self.column(&join.right, right) {
                        self.add(self.column(&join.left, left), Usage::Joined(other));
                    }
                }
            }
            LogicalPlan::Aggregate(aggregate) => {
                aggregate
                    .group_expr
                    .iter()
                    .for_each(|key| self.add(self.column(&aggregate.input, key), Usage::Grouped));
            }
            LogicalPlan::Window(window) => {
                for call in &window.window_expr {
                    let Expr::WindowFunction(call) = call.clone().unalias() else { continue };
                    call.params
                        .partition_by
                        .iter()
                        .for_each(|key| self.add(self.column(&window.input, key), Usage::Grouped));
                }
            }
            _ => {}
        }
    }
}

/// What a filter compares with constants, and how.
fn filtered(filter: &Expr) -> Vec<(&Expr, Usage)> {
    use Operator::*;
    fn comparison(condition: &Expr) -> Option<(&Expr, Usage)> {
        match condition {
            Expr::InList(list) if !list.negated => Some((&list.expr, Usage::Equals)),
            Expr::Between(between) if !between.negated => Some((&between.expr, Usage::Range)),
            Expr::BinaryExpr(binary) => {
                let usage = match binary.op {
                    Eq | IsNotDistinctFrom => Usage::Equals,
                    Lt | LtEq | Gt | GtEq => Usage::Range,
                    _ => return None,
                };
                let sides = [(&binary.left, &binary.right), (&binary.right, &binary.left)];
                sides
                    .into_iter()
                    .find(|(_, other)| other.as_literal().is_some())
                    .map(|(column, _)| (column.as_ref(), usage))
            }
            _ => None,
        }
    }
    // Alternatives count only if all are about one column.
    let alternatives = |condition| {
        let all = split_binary(condition, Or).into_iter().map(comparison).collect::<Option<Vec<_>>>()?;
        all.iter().all(|other| other.0 == all[0].0).then(|| all[0])
    };
    split_conjunction(filter).into_iter().filter_map(alternatives).collect()
}
