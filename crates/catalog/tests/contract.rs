//! What every catalog must do.
#![allow(clippy::unwrap_used)]

use bucketry_catalog::{Catalog, Embedded, Entry, Hive, Name, TableDefinition, TableName};
use bucketry_layout::{BucketSpec, Compression, Layout, types};

fn name(text: &str) -> TableName {
    TableName::from_parts(&text.split('.').collect::<Vec<_>>(), &Name::default()).unwrap()
}

fn table(buckets: u32) -> Entry {
    let layout = Layout { buckets: Some(BucketSpec::new(vec!["Id".into()], buckets).unwrap()), ..Layout::default() };
    let fields = types::parse_columns("Id bigint, tags map<string,array<int>>").unwrap();
    Entry::Table(TableDefinition::new(None, fields, layout))
}

/// The entry without the folder that a catalog may have chosen for it.
fn get(catalog: &dyn Catalog, name: &TableName) -> Option<Entry> {
    match catalog.get(name).unwrap()? {
        Entry::Table(table) => {
            assert_eq!(catalog.location_of(name, &table).unwrap(), catalog.managed_location(name).unwrap());
            Some(Entry::Table(TableDefinition { managed_at: None, ..table }))
        }
        view => Some(view),
    }
}

fn keeps_the_contract(catalog: &dyn Catalog) {
    let (txn, databases) = (name("Contract.TXN"), catalog.databases().unwrap());
    assert!(databases.contains(&Name::default()) && !databases.contains(&txn.database));
    assert!(catalog.create(&txn, &table(4)).unwrap());
    assert!(!catalog.create(&txn, &table(8)).unwrap());
    assert_eq!(get(catalog, &name("contract.txn")), Some(table(4)));
    catalog.set(&txn, Some(&table(8))).unwrap();
    assert_eq!(get(catalog, &txn), Some(table(8)));

    // So many columns that Spark's schema is stored in parts, and a layout that Spark has no words for.
    let columns: String = (0..200).map(|at| format!("c{at} timestamp_ntz, ")).collect();
    let fields = types::parse_columns(&format!("{columns} Day date")).unwrap();
    let layout = Layout {
        partition_by: vec!["Day".into()],
        sort_by: vec!["c1".into()],
        compression: Compression::Zstd,
        target_size: Some(1 << 20),
        max_records_per_file: Some(9),
        ..Layout::default()
    };
    let wide = Entry::Table(TableDefinition::new(None, fields, layout));
    catalog.set(&txn, Some(&wide)).unwrap();
    assert_eq!(get(catalog, &txn), Some(wide));

    assert_eq!(catalog.tables(&txn.database).unwrap(), std::slice::from_ref(&txn));
    assert!(catalog.drop_database(&txn.database).is_err());
    catalog.set(&txn, None).unwrap();
    catalog.drop_database(&txn.database).unwrap();
    assert_eq!((catalog.get(&txn).unwrap(), catalog.databases().unwrap()), (None, databases));
}

#[test]
fn the_embedded_catalog_keeps_the_contract() {
    keeps_the_contract(&Embedded::new(tempfile::tempdir().unwrap().path()));
}

#[test]
#[ignore = "the Python tests start a server and run this"]
fn the_catalog_in_an_object_store_keeps_the_contract() {
    keeps_the_contract(&Embedded::new(std::env::var("BUCKETRY_TEST_S3").unwrap()));
}

#[test]
#[ignore = "the Python tests start a server and run this"]
fn a_metastore_keeps_the_contract() {
    let (address, warehouse) = (std::env::var("BUCKETRY_TEST_METASTORE").unwrap(), tempfile::tempdir().unwrap());
    keeps_the_contract(&Hive::new(&address, warehouse.path(), true).unwrap());
}

#[test]
fn an_entry_of_format_version_1_opens_and_a_later_one_is_refused() {
    let stored = r#"{"version": 1, "table": {"location": null, "schema": {"type": "struct", "fields": [
        {"name": "Id", "type": "long"},
        {"name": "tags", "type": {"type": "map", "keyType": "string", "valueType": {"type": "array", "elementType": "integer"}}}]},
        "layout": {"partition_by": [], "buckets": {"scheme": "spark-murmur3", "columns": ["Id"], "count": 4}, "sort_by": [],
        "compression": "snappy", "target_size": null, "max_records_per_file": null}}}"#;
    let warehouse = tempfile::tempdir().unwrap();
    let (catalog, folder) = (Embedded::new(warehouse.path()), warehouse.path().join("_catalog/default"));
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("old.json"), stored).unwrap();
    std::fs::write(folder.join("new.json"), stored.replace(r#""version": 1"#, r#""version": 2"#)).unwrap();
    assert_eq!(catalog.get(&name("old")).unwrap(), Some(table(4)));
    assert!(catalog.get(&name("new")).unwrap_err().to_string().contains("newer Bucketry"));
}
