//! The partition values that a list of files takes from its folders.

use arrow::array::{ArrayRef, StringArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Fields};
use bucketry_layout::text::Tz;
use bucketry_layout::{names, partition, refuse, types};
use hashbrown::HashMap;

use crate::folder::DataFile;
use crate::{Error, Result};

/// The folders that hold files, and each one's values.
#[derive(Debug, Clone, Default)]
pub struct Partitions {
    pub fields: Fields,
    pub folders: Vec<String>,
    /// For each field, a value a folder.
    pub values: Vec<ArrayRef>,
}

/// How the columns of the folders are known.
pub enum Columns<'a> {
    Declared(&'a Fields),
    /// From the folders' names. The function may know a column's type.
    Inferred(&'a dyn Fn(&str) -> Option<DataType>),
}

impl Partitions {
    /// Returns each file's position in `folders` too, or `None` for a file that Spark leaves unread.
    /// With `recursive`, no file is left unread.
    pub fn of(files: &[DataFile], columns: Columns, recursive: bool, zone: Tz) -> Result<(Self, Vec<Option<usize>>)> {
        let mut parsed = Vec::new();
        let mut seen = hashbrown::HashSet::new();
        for folder in files.iter().map(DataFile::folder) {
            parsed.extend(seen.insert(folder).then(|| (folder, partition::parse(folder))));
        }
        let names: Vec<String> = match &columns {
            Columns::Declared(fields) => fields.iter().map(|field| field.name().clone()).collect(),
            Columns::Inferred(_) => {
                let deepest = parsed.iter().rev().map(|(_, pairs)| pairs).max_by_key(|pairs| pairs.len());
                deepest.into_iter().flatten().map(|(name, _)| name.clone()).collect()
            }
        };
        let root = || files.first().map(|file| file.root.display().to_string()).unwrap_or_default();
        let mut read = Vec::new();
        for (folder, pairs) in parsed {
            let fits =
                pairs.len() == names.len() && pairs.iter().zip(&names).all(|(pair, name)| names::same(&pair.0, name));
            let levels = if folder.is_empty() { 0 } else { folder.split('/').count() };
            let is_read = match &columns {
                _ if recursive => fits,
                Columns::Declared(_) => fits && levels == names.len(),
                Columns::Inferred(_) => {
                    fits && (levels == 0 || folder.split('/').next().is_some_and(|first| first.contains('=')))
                }
            };
            if is_read {
                read.push((folder, pairs));
            } else if recursive || (matches!(columns, Columns::Inferred(_)) && !names.is_empty() && levels > 0) {
                refuse!(
                    "the folders under {} disagree: some are partitions by {}, but '{folder}/' is not. Name the folder of one table.",
                    root(),
                    names.join(", ")
                );
            }
        }

        let (mut fields, mut values) = (Vec::new(), Vec::new());
        for (at, name) in names.iter().enumerate() {
            let texts: StringArray = read.iter().map(|(_, pairs)| pairs[at].1.as_deref()).collect();
            let data_type = match &columns {
                Columns::Declared(fields) => fields[at].data_type().clone(),
                Columns::Inferred(hint) => {
                    let hint = hint(name).filter(|hint| partition::values(&texts, hint, zone).is_ok());
                    hint.unwrap_or_else(|| partition::infer_type(&texts, zone))
                }
            };
            let context =
                |cause| Error::from(cause).within(format_args!("a folder of column '{name}' under {}", root()));
            values.push(partition::values(&texts, &data_type, zone).map_err(context)?);
            fields.push(types::field(name, data_type));
        }
        let positions: HashMap<&str, usize> = read.iter().map(|(folder, _)| *folder).zip(0..).collect();
        let folders = read.iter().map(|(folder, _)| (*folder).to_owned()).collect();
        let of_files = files.iter().map(|file| positions.get(file.folder()).copied()).collect();
        Ok((Self { fields: types::fields_to_spark(&fields.into())?, folders, values }, of_files))
    }

    /// The folders as Spark would spell them. Two spellings of one value, such as `p=07` and `p=7`, become one.
    pub fn canonical_folders(&self, zone: Tz) -> Result<Vec<String>> {
        let names: Vec<_> = self.fields.iter().map(|field| field.name().clone()).collect();
        Ok(if names.is_empty() {
            vec![String::new(); self.folders.len()]
        } else {
            partition::folders(&names, &self.values, zone)?
        })
    }

    /// Lays out a batch's columns as `wanted`: partition columns from the folder, and the others from `stored`.
    pub fn complete(
        &self,
        folder: usize,
        wanted: &Fields,
        stored: Vec<ArrayRef>,
        rows: usize,
    ) -> Result<Vec<ArrayRef>> {
        let mut stored = stored.into_iter();
        let column = |field: &arrow::datatypes::FieldRef| match types::position(&self.fields, field.name()) {
            Some(at) => {
                let value = types::conform(&self.values[at].slice(folder, 1), field.data_type());
                Some(
                    value
                        .map_err(Error::from)
                        .and_then(|value| Ok(take(&value, &UInt32Array::from(vec![0; rows]), None)?)),
                )
            }
            None => stored.next().map(Ok),
        };
        wanted.iter().filter_map(column).collect()
    }

    /// The columns among `fields` that files store. Where a folder names a column too, the folder wins.
    pub fn stored(&self, fields: &Fields) -> Fields {
        fields.iter().filter(|field| types::position(&self.fields, field.name()).is_none()).cloned().collect()
    }
}
