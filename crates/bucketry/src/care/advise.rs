//! `advise`: measures sources for the adviser, and predicts the files of what it recommends.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bucketry_care::advise::{Advice, Circumstances, Column, Subject, advise};
use bucketry_layout::hash::{self, HashKind};
use bucketry_layout::{Layout, types};
use bucketry_storage::Source;
use bucketry_storage::profile::Sample;
use bucketry_storage::source::{Conformed, FileOptions};
use bucketry_storage::text::TextOptions;
use bucketry_storage::write::{Forecast, Plan, Survey};

use crate::describe::name_of;
use crate::{Input, Lake, Result};

#[derive(Debug, Clone, Default)]
pub struct AdviseOptions {
    /// SQL that will read the tables. A file or a folder goes by its name without an extension.
    pub queries: Option<String>,
    pub target_size: Option<u64>,
    pub text: TextOptions,
}

impl Lake {
    /// Recommends a layout for each source, which is a table, a file, a folder or a glob.
    pub fn advise(&self, sources: &[impl AsRef<str>], options: &AdviseOptions) -> Result<Vec<Advice>> {
        let measured = sources.iter().map(|source| self.measure(source.as_ref(), &options.text));
        let (subjects, rows): (Vec<_>, Vec<_>) = measured.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let workload =
            options.queries.as_deref().map(|queries| self.workload(queries, &subjects, &rows)).transpose()?;
        let threads = self.slots()?;
        let circumstances = Circumstances { target_size: options.target_size, threads, options: self.flags(true) };
        let mut all = advise(&subjects, workload.as_ref(), &circumstances);
        for (advice, source) in all.iter_mut().zip(rows).filter(|(advice, _)| !advice.leave_alone) {
            let sizes: Vec<_> =
                self.forecast(source, &advice.layout)?.into_iter().flat_map(|folder| folder.files).collect();
            (advice.files, advice.bytes) = (sizes.len() as u64, sizes.iter().sum());
        }
        Ok(all)
    }

    fn forecast(&self, source: Arc<dyn Source>, layout: &Layout) -> bucketry_storage::Result<Vec<Forecast>> {
        let plan = Plan::new(&source.fields(), layout.clone(), self.time_zone())?;
        Ok(Survey::take(&Conformed::new(vec![source], plan.fields.clone()), &plan, self.resources())?
            .folders(&plan.layout))
    }

    fn measure(&self, name: &str, text: &TextOptions) -> Result<(Subject, Arc<dyn Source>)> {
        let mut input = Input::from(name);
        self.with_text_types(|thorough| {
            let opened = input.open(self, &FileOptions { thorough, ..self.file_options(text) })?;
            let mut subject = Subject { source: name.to_owned(), options: text.flags(), ..Subject::default() };
            match &opened.tables[..] {
                [table] => {
                    (subject.name, subject.layout) = (name.to_ascii_lowercase(), table.definition.layout.clone());
                    subject.is_external = Some(table.definition.location.is_some());
                }
                _ => {
                    let path = bucketry_store::location::parse(name)?;
                    let fixed =
                        path.ancestors().find(|part| !bucketry_storage::source::is_glob(&part.to_string_lossy()));
                    subject.name = name_of(fixed.unwrap_or(&path)).to_string();
                }
            }
            Ok(self.profile(subject, &opened.source).map(|subject| (subject, opened.source)))
        })
    }

    fn profile(&self, subject: Subject, source: &Arc<dyn Source>) -> bucketry_storage::Result<Subject> {
        let fields = source.fields();
        let is_flat =
            |kind: &DataType| !kind.is_nested() && !matches!(kind, DataType::Interval(_) | DataType::Duration(_));
        let flat: Vec<_> = (0..fields.len()).filter(|&at| is_flat(fields[at].data_type())).collect();
        let sample = Sample::take(source.as_ref(), &flat, self.resources())?;
        let columns = self.resources().map(flat.iter().enumerate(), |(position, &at)| {
            let (spread, kind) = (sample.spread(&[position], self.time_zone())?, fields[at].data_type());
            Ok(Column {
                name: fields[at].name().clone(),
                type_name: types::sql_name(kind),
                hash: (hash::is_hashable(kind) && !kind.is_floating()).then(|| format!("{:?}", HashKind::of(kind))),
                is_time: kind.is_temporal(),
                distinct: spread.distinct,
                commonest: spread.commonest.into_iter().next().unwrap_or_default(),
            })
        })?;
        let plain = Layout { compression: subject.layout.compression, ..Layout::default() };
        let bytes = self.forecast(source.clone(), &plain)?.iter().flat_map(|folder| &folder.files).sum();
        Ok(Subject { columns, bytes, ..subject })
    }
}
