//! What a command reports when it is done, for people and for scripts.

use bucketry::size::{count, counted, format};
use bucketry::{Cleanup, Description, Layout, Written};
use serde_json::{Value, json};

pub struct Summary {
    pub text: String,
    /// One object.
    pub fields: Value,
}

fn with_layout(mut fields: Value, layout: &Layout) -> Value {
    fields["partition_by"] = json!(layout.partition_by);
    fields["bucket_by"] = json!(layout.bucket_columns());
    fields["buckets"] = json!(layout.buckets.as_ref().map(|buckets| buckets.count()));
    fields["sort_by"] = json!(layout.sort_by);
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
    Summary { text, fields: with_layout(fields, &written.layout) }
}

pub fn of_adoption(table: &Description) -> Summary {
    let Description { layout, rows, files, bytes, .. } = table;
    Summary {
        text: format!(
            "Adopted {} as {}\n  layout: {layout}\n  {} rows in {}, {}",
            table.location.display(),
            table.name(),
            count(*rows),
            counted(*files as u64, "file"),
            format(*bytes)
        ),
        fields: with_layout(
            json!({"target": table.name(), "rows": rows, "files": files, "partitions": table.partitions, "bytes": bytes}),
            layout,
        ),
    }
}

pub fn of_vacuum(&Cleanup { finished_commit, deleted_files, deleted_bytes }: &Cleanup) -> Summary {
    let finished = if finished_commit { "Finished a commit that was cut off. " } else { "" };
    Summary {
        text: format!("{finished}Deleted {} ({}).", counted(deleted_files, "leftover file"), format(deleted_bytes)),
        fields: json!({"finished_commit": finished_commit, "deleted_files": deleted_files, "deleted_bytes": deleted_bytes}),
    }
}
