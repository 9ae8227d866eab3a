//! What every catalog must do.
#![allow(clippy::unwrap_used)]

use bucketry_catalog::{Catalog, Embedded, Entry, Name, TableDefinition, TableName};
use bucketry_layout::{BucketSpec, Layout, types};

fn name(text: &str) -> TableName {
    TableName::from_parts(&text.split('.').collect::<Vec<_>>(), &Name::default()).unwrap()
}

fn table(buckets: u32) -> Entry {
    let layout = Layout { buckets: Some(BucketSpec::new(vec!["Id".into()], buckets).unwrap()), ..Layout::default() };
    Entry::Table(TableDefinition {
        location: None,
        fields: types::parse_columns("Id bigint, tags map<string,array<int>>").unwrap(),
        layout,
    })
}

fn keeps_the_contract(catalog: &dyn Catalog) {
    let txn = name("Bank.TXN");
    assert_eq!(catalog.databases().unwrap(), [Name::default()]);
    assert!(catalog.create(&txn, &table(4)).unwrap());
    assert!(!catalog.create(&txn, &table(8)).unwrap());
    assert_eq!(catalog.get(&name("bank.txn")).unwrap(), Some(table(4)));
    catalog.set(&txn, Some(&table(8))).unwrap();
    assert_eq!(catalog.get(&txn).unwrap(), Some(table(8)));
    assert_eq!(catalog.tables(&txn.database).unwrap(), std::slice::from_ref(&txn));
    assert!(catalog.drop_database(&txn.database).is_err());
    catalog.set(&txn, None).unwrap();
    catalog.drop_database(&txn.database).unwrap();
    assert_eq!((catalog.get(&txn).unwrap(), catalog.databases().unwrap()), (None, vec![Name::default()]));
}

#[test]
fn the_embedded_catalog_keeps_the_contract() {
    keeps_the_contract(&Embedded::new(tempfile::tempdir().unwrap().path()));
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
