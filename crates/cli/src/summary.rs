//! What a command reports when it is done, for people and for scripts.

use bucketry::size::{count, counted, format};
use bucketry::text::printable;
use bucketry::{Advice, Checkup, Cleanup, Compacted, Description, Layout, Quarantined, Written, types};
use serde_json::{Value, json};

pub struct Summary {
    pub text: String,
    /// What `--format json` prints.
    pub fields: Value,
    /// The doctor's, from which a page can be made.
    pub checkup: Option<Checkup>,
    /// The command's exit status.
    pub status: u8,
}

impl Summary {
    fn new(text: String, fields: Value) -> Self {
        Self { text, fields, checkup: None, status: 0 }
    }

    /// The objects that are the lines of `--format csv`.
    pub(crate) fn records(&self) -> &[Value] {
        let list = self.fields.get("findings").unwrap_or(&self.fields).as_array();
        list.map_or(std::slice::from_ref(&self.fields), Vec::as_slice)
    }
}

fn with_layout(mut fields: Value, layout: &Layout) -> Value {
    fields["partition_by"] = json!(layout.partition_by);
    fields["bucket_by"] = json!(layout.bucket_columns());
    fields["buckets"] = json!(layout.buckets.as_ref().map(|buckets| buckets.count()));
    fields["sort_by"] = json!(layout.sort_by);
    fields["cluster_by"] = json!(layout.cluster_by);
    fields
}

pub fn of_write(written: &Written) -> Summary {
    let (sizes, seconds, target) = (written.sizes(), written.elapsed.as_secs_f64(), &written.target);
    let (bytes, smallest, largest) = (sizes.iter().sum(), sizes.iter().min(), sizes.iter().max());
    let fields = json!({
        "target": target, "rows": written.rows(), "files": sizes.len(), "partitions": written.partitions(), "bytes": bytes,
        "smallest": smallest, "largest": largest, "seconds": seconds, "dry_run": written.forecast.is_some(),
        "ignored": written.ignored, "ddl": written.new_ddl,
    });
    let (verb, about, time) = if written.forecast.is_some() {
        ("Would write", "about ", String::new())
    } else {
        ("Wrote", "", format!(" in {seconds:.2} s"))
    };
    let mut text = format!(
        "{verb} {} to {target}{time}\n  layout: {}\n  {about}{}",
        counted(written.rows(), "row"),
        written.layout,
        counted(sizes.len() as u64, "file")
    );
    if written.partitions() > 0 {
        text += &format!(" in {}", counted(written.partitions() as u64, "partition"));
    }
    text += &format!(", {}", format(bytes));
    if let (Some(&smallest), Some(&largest), 2..) = (smallest, largest, sizes.len()) {
        text += &format!(" ({} to {} each)", format(smallest), format(largest));
    }
    if let Some(ddl) = &written.new_ddl {
        text += &format!("\nThe layout changed. Wherever Spark knows this folder, drop that table and run:\n{ddl}");
    }
    let text = if written.ignored { format!("{target} exists, so nothing was written") } else { text };
    Summary::new(text, with_layout(fields, &written.layout))
}

pub fn of_rewrite(written: &Written) -> Summary {
    let mut summary = of_write(written);
    summary.fields["shuffled"] = json!(written.shuffled);
    summary
}

fn sizes(table: &Description) -> Value {
    let Description { layout, rows, files, partitions, bytes, .. } = table;
    with_layout(
        json!({"target": table.name(), "rows": rows, "files": files, "partitions": partitions, "bytes": bytes}),
        layout,
    )
}

pub fn of_description(table: &Description, text: String) -> Summary {
    let mut fields = sizes(table);
    let columns =
        table.fields.iter().map(|field| json!({"name": field.name(), "type": types::sql_name(field.data_type())}));
    fields["name"] = json!(table.name());
    fields["location"] = json!(table.location.to_string_lossy());
    fields["managed"] = json!(table.is_managed);
    fields["columns"] = columns.collect();
    Summary::new(text, fields)
}

pub fn of_adoption(table: &Description) -> Summary {
    let Description { layout, rows, files, bytes, .. } = table;
    let (place, name, files) = (table.location.display(), table.name(), counted(*files as u64, "file"));
    let text = format!(
        "Adopted {place} as {name}\n  layout: {layout}\n  {} rows in {files}, {}",
        count(*rows),
        format(*bytes)
    );
    Summary::new(text, sizes(table))
}

pub fn of_checkup(checkup: &Checkup) -> Summary {
    let (findings, Checkup { tables, failures }) = (checkup.findings(), checkup);
    let failed = failures
        .iter()
        .map(|(table, error)| format!("{table} could not be examined: {}\n", printable(&error.to_string())));
    let parts: Vec<_> = tables.iter().map(ToString::to_string).chain(failed).collect();
    let text = if parts.is_empty() { "The database has no tables.".to_owned() } else { parts.join("\n") };
    let errors: Vec<_> =
        failures.iter().map(|(table, error)| json!({"target": table, "error": error.to_string()})).collect();
    let is_healthy = findings.is_empty() && errors.is_empty();
    let status = if errors.is_empty() { crate::FOUND_FAULTS } else { crate::FAILED };
    let fields = json!({"healthy": is_healthy, "tables": tables, "findings": findings, "errors": errors});
    Summary { status: if is_healthy { 0 } else { status }, ..Summary::new(text, fields) }
}

pub fn of_compaction(done: &Compacted) -> Summary {
    let (target, seconds, mut fields) = (&done.target, done.elapsed.as_secs_f64(), json!(done));
    fields["seconds"] = json!(seconds);
    let (old, new) = (counted(done.files_removed, "file"), counted(done.files_written, "file"));
    let (rows, partitions) = (counted(done.rows, "row"), counted(done.partitions, "partition"));
    let (before, after) = (format(done.bytes_removed), format(done.bytes_written));
    let text = match done.dry_run {
        _ if done.files_removed == 0 => format!("{target} has nothing to compact"),
        true => format!("Would compact {old} ({before}) of {target} into about {new}\n  {rows} in {partitions}"),
        false => format!(
            "Compacted {old} ({before}) of {target} into {new} ({after}) in {seconds:.2} s\n  {rows} in {partitions}, checked"
        ),
    };
    Summary::new(text, fields)
}

pub fn of_vacuum(
    &Cleanup { finished_commit, deleted_files, deleted_bytes }: &Cleanup,
    moved: Option<Quarantined>,
) -> Summary {
    let finished = if finished_commit { "Finished a commit that was cut off. " } else { "" };
    let mut text =
        format!("{finished}Deleted {} ({}).", counted(deleted_files, "leftover file"), format(deleted_bytes));
    let mut fields =
        json!({"finished_commit": finished_commit, "deleted_files": deleted_files, "deleted_bytes": deleted_bytes});
    if let Some(Quarantined { paths, folder }) = moved {
        let place = folder.map(|folder| folder.display().to_string());
        text +=
            &format!(" Moved {} to {}.", counted(paths.len() as u64, "file"), place.as_deref().unwrap_or("quarantine"));
        (fields["quarantined"], fields["quarantine"]) = (json!(paths), json!(place));
    }
    Summary::new(text, fields)
}

pub fn of_advice(advice: &[Advice]) -> Summary {
    Summary::new(advice.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"), json!(advice))
}
