//! Gives sources the columns and types of a table.

use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::datatypes::Fields;
use bucketry_layout::types;

use super::{Batch, Morsels, Source};
use crate::{Error, Result};

/// Several sources, one after another, with the columns of a table. Columns are matched by name; a missing one is null.
pub struct Conformed {
    sources: Vec<Arc<dyn Source>>,
    fields: Fields,
}

impl Conformed {
    pub fn new(sources: Vec<Arc<dyn Source>>, fields: Fields) -> Self {
        Self { sources, fields }
    }

    /// The sources with the columns of them all.
    pub fn union(sources: Vec<Arc<dyn Source>>) -> Result<Self> {
        let fields =
            sources.iter().try_fold(Fields::empty(), |known, source| types::unite_fields(&known, &source.fields()))?;
        Ok(Self::new(sources, fields))
    }

    fn morsels_of<'a>(&self, source: &'a dyn Source, columns: &[usize]) -> Result<Morsels<'a>> {
        let known = source.fields();
        let wanted: Fields = columns.iter().map(|&at| self.fields[at].clone()).collect();
        let found: Arc<[_]> = wanted.iter().map(|field| types::position(&known, field.name())).collect();
        let morsels = source.morsels(&found.iter().flatten().copied().collect::<Vec<_>>())?;
        let conform = move |Batch { columns, rows }| {
            let mut columns = columns.into_iter();
            let columns = wanted.iter().zip(found.iter()).map(|(field, at)| {
                match at.and_then(|at| Some((&known[at], columns.next()?))) {
                    None => Ok(new_null_array(field.data_type(), rows)),
                    Some((known, array)) if known.data_type() == field.data_type() => Ok(array),
                    Some((_, array)) => types::conform(&array, field.data_type())
                        .map_err(|cause| Error::from(cause).within(format_args!("column '{}'", field.name()))),
                }
            });
            Ok(Batch { columns: columns.collect::<Result<_>>()?, rows })
        };
        Ok(Box::new(morsels.map(move |morsel| Ok(morsel?.map(conform.clone())))))
    }
}

impl Source for Conformed {
    fn fields(&self) -> Fields {
        self.fields.clone()
    }

    fn morsels(&self, columns: &[usize]) -> Result<Morsels<'_>> {
        let each = self.sources.iter().map(|source| self.morsels_of(source.as_ref(), columns));
        Ok(Box::new(each.collect::<Result<Vec<_>>>()?.into_iter().flatten()))
    }

    fn weight(&self) -> Option<u64> {
        self.sources.iter().map(|source| source.weight()).sum()
    }

    fn is_repeatable(&self) -> bool {
        self.sources.iter().all(|source| source.is_repeatable())
    }
}
