//! The Hive Metastore as a catalog that is shared with Spark.
//!
//! No one call can change a table together with its partitions. So a table that is new or has moved first tells Spark
//! to list its folders, which is right at every moment, and turns to registered partitions once they are all there.

mod client;
mod table;
mod value;

use std::collections::BTreeSet;
use std::path::PathBuf;

use bucketry_layout::{partition, refuse};
use bucketry_store::location;
use client::Client;
use table::{Table, id};
use value::{Parameters, Struct, Value};

use crate::{Catalog, Entry, Name, PartitionChange, Registered, Result, TableDefinition, TableName};

const DATABASE_LOCATION: i16 = 3;
const PARTITION_VALUES: i16 = 1;
const PARTITION_STORAGE: i16 = 6;
const PARTITION_PARAMETERS: i16 = 7;
const PARTITIONS_A_CALL: usize = 300;
/// Files are ours to delete, never the server's.
const KEEP_DATA: Value = Value::Bool(false);

pub struct Hive {
    client: Client,
    warehouse: PathBuf,
    prefers_warehouse: bool,
}

fn names(name: &TableName) -> [Value; 2] {
    [name.database.as_str().into(), name.table.as_str().into()]
}

impl Hive {
    /// New databases lie in `warehouse`. New managed tables lie in their database's location, unless
    /// `prefers_warehouse`.
    pub fn new(address: &str, warehouse: impl Into<PathBuf>, prefers_warehouse: bool) -> Result<Self> {
        Ok(Self { client: Client::new(address)?, warehouse: warehouse.into(), prefers_warehouse })
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let found = self.client.call("get_table_req", [Struct::of(names(name)).into()])?.unless(2)?;
        Ok(found.map(|found| Table(found.part(0).part(1))))
    }

    fn database(&self, database: &Name) -> Result<Option<Struct>> {
        Ok(self.client.call("get_database", [database.as_str().into()])?.unless(1)?.map(|found| found.part(0)))
    }

    fn alter(&self, name: &TableName, table: &Table) -> Result<()> {
        let [database, own] = names(name);
        self.client.call("alter_table", [database, own, table.0.clone().into()])?.value().map(drop)
    }

    fn drop_table(&self, name: &TableName) -> Result<()> {
        let [database, own] = names(name);
        self.client.call("drop_table", [database, own, KEEP_DATA])?.unless(1).map(drop)
    }

    fn create_table(&self, table: Table) -> Result<bool> {
        Ok(self.client.call("create_table", [table.0.into()])?.unless(1)?.is_some())
    }

    fn definition<'a>(&self, name: &TableName, entry: &'a Entry) -> Result<(&'a TableDefinition, PathBuf)> {
        let Entry::Table(table) = entry else {
            refuse!(
                "Bucketry cannot store a view in a Hive Metastore. Create {name} in Spark, or use a temporary view."
            )
        };
        Ok((table, self.location_of(name, table)?))
    }

    /// The values and the location of each partition.
    fn registered(&self, name: &TableName) -> Result<Vec<(Vec<String>, PathBuf)>> {
        let [database, own] = names(name);
        let found = self.client.call("get_partitions", [database, own, Value::I16(-1)])?.value()?;
        let read = |partition: &Struct| {
            let location = location::parse(partition.part(PARTITION_STORAGE).text(id::LOCATION))?;
            Ok((partition.texts(PARTITION_VALUES).map(str::to_owned).collect(), location))
        };
        found.parts(0).map(read).collect()
    }

    fn drop_partition(&self, name: &TableName, values: &[String]) -> Result<()> {
        let [database, own] = names(name);
        self.client.call("drop_partition", [database, own, values.into(), KEEP_DATA])?.unless(1).map(drop)
    }
}

fn values_of(folder: &str) -> Vec<String> {
    partition::parse(folder).into_iter().map(|(_, value)| value.unwrap_or(partition::NULL_FOLDER.into())).collect()
}

impl Catalog for Hive {
    fn metastore(&self) -> Option<&str> {
        Some(&self.client.address)
    }

    fn databases(&self) -> Result<Vec<Name>> {
        Ok(Name::sorted(self.client.call("get_all_databases", [])?.value()?.texts(0)))
    }

    fn create_database(&self, database: &Name) -> Result<()> {
        if self.database(database)?.is_some() {
            return Ok(());
        }
        let location = location::for_hadoop(&database.folder_in(&self.warehouse));
        let new =
            Struct::of([database.as_str().into(), "".into(), location.as_str().into(), (&Parameters::new()).into()]);
        self.client.call("create_database", [new.into()])?.unless(1).map(drop)
    }

    fn drop_database(&self, database: &Name) -> Result<()> {
        crate::check_empty(self, database)?;
        self.client
            .call("drop_database", [database.as_str().into(), KEEP_DATA, Value::Bool(false)])?
            .unless(1)
            .map(drop)
    }

    fn tables(&self, database: &Name) -> Result<Vec<TableName>> {
        let found = self.client.call("get_all_tables", [database.as_str().into()])?.value()?;
        Ok(Name::sorted(found.texts(0))
            .into_iter()
            .map(|table| TableName { database: database.clone(), table })
            .collect())
    }

    fn get(&self, name: &TableName) -> Result<Option<Entry>> {
        self.table(name)?.map(|table| table.entry(name)).transpose()
    }

    fn create(&self, name: &TableName, entry: &Entry) -> Result<bool> {
        let (definition, root) = self.definition(name, entry)?;
        self.create_database(&name.database)?;
        let table = Table::new(name).defined_as(definition, &root);
        self.create_table(table.with_hive_columns(definition).unwrap_or(table))
    }

    fn set(&self, name: &TableName, entry: Option<&Entry>) -> Result<()> {
        let Some(entry) = entry else { return self.drop_table(name) };
        let Some(old) = self.table(name)? else { return self.create(name, entry).map(drop) };
        let (definition, root) = self.definition(name, entry)?;
        let new = old.defined_as(definition, &root);
        let recreated = new.with_hive_columns(definition);
        let keeps_partitions = old.registers_partitions() && old.location()? == root && recreated.is_none();
        self.alter(name, &new.registering_partitions(keeps_partitions))?;
        // The server alters neither partition keys nor the types of columns.
        if let Some(table) = recreated {
            self.drop_table(name)?;
            self.create_table(table.registering_partitions(false))?;
        }
        Ok(())
    }

    fn managed_location(&self, name: &TableName) -> Result<PathBuf> {
        let folder = match self.database(&name.database)?.filter(|_| !self.prefers_warehouse) {
            Some(database) => location::parse(database.text(DATABASE_LOCATION))?,
            None => name.database.folder_in(&self.warehouse),
        };
        Ok(folder.join(name.table.as_str()))
    }

    fn partitions(&self, name: &TableName, definition: &TableDefinition) -> Result<Option<Registered>> {
        let columns = &definition.layout.partition_by;
        let table = if columns.is_empty() { None } else { self.table(name)? };
        let Some(table) = table.filter(Table::registers_partitions) else { return Ok(None) };
        let root = table.location()?;
        let place = |(values, location): (Vec<String>, PathBuf)| {
            let folder = partition::folder(columns.iter().zip(&values));
            let own = (location != root.join(&folder)).then_some(location);
            (folder, own)
        };
        Ok(Some(self.registered(name)?.into_iter().map(place).collect()))
    }

    fn change_partitions(&self, name: &TableName, change: &PartitionChange) -> Result<()> {
        let Some(table) = self.table(name)?.filter(|table| table.0.parts(id::PARTITION_KEYS).next().is_some()) else {
            return Ok(());
        };
        if !table.registers_partitions() && !change.is_whole {
            return Ok(());
        }
        let root = table.location()?;
        change.drop.iter().try_for_each(|folder| self.drop_partition(name, &values_of(folder)))?;
        if change.is_whole {
            let kept: BTreeSet<_> = change.add.iter().map(|folder| (values_of(folder), root.join(folder))).collect();
            let stale = self.registered(name)?.into_iter().filter(|partition| !kept.contains(partition));
            stale.into_iter().try_for_each(|(values, _)| self.drop_partition(name, &values))?;
        }
        // Two spellings of a folder are one partition to the server.
        let mut seen = BTreeSet::new();
        let added: Vec<_> = change.add.iter().filter(|folder| seen.insert(values_of(folder))).collect();
        for folders in added.chunks(PARTITIONS_A_CALL) {
            let partition = |folder: &&String| {
                let storage = table.storage().with(id::LOCATION, &*location::for_hadoop(&root.join(folder)));
                let [database, own] = names(name);
                Struct::of([values_of(folder).as_slice().into(), database, own])
                    .with(PARTITION_STORAGE, storage)
                    .with(PARTITION_PARAMETERS, &Parameters::new())
            };
            let ([database, own], partitions) = (names(name), folders.iter().map(partition).collect::<Vec<_>>());
            let (if_absent, wants_result) = (Value::Bool(true), Value::Bool(false));
            let request = Struct::of([database, own, partitions.into(), if_absent, wants_result]);
            self.client.call("add_partitions_req", [request.into()])?.value()?;
        }
        if table.registers_partitions() { Ok(()) } else { self.alter(name, &table.registering_partitions(true)) }
    }
}
