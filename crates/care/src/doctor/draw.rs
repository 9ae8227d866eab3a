//! Draws a diagnosis in a terminal.

use std::fmt::{self, Display, Formatter};

use bucketry_layout::size::{count, counted, format};
use bucketry_layout::text::printable;

use super::Diagnosis;
use super::picture::Part;

const BAR: usize = 30;
const LABEL: usize = 36;
const PARTITIONS: usize = 8;
const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Out of `steps`. Anything above zero shows.
fn scaled(value: u64, most: u64, steps: usize) -> usize {
    (value as f64 / most.max(1) as f64 * steps as f64).ceil() as usize
}

fn bars<'a>(f: &mut Formatter, parts: impl Iterator<Item = &'a Part> + Clone, value: fn(&Part) -> u64) -> fmt::Result {
    let label = |part: &Part| printable(&part.label).chars().take(LABEL).collect::<String>();
    let (width, most) = (
        parts.clone().map(|part| label(part).chars().count()).max().unwrap_or(0),
        parts.clone().map(value).max().unwrap_or(0),
    );
    for part in parts {
        let bar = "█".repeat(scaled(value(part), most, BAR));
        writeln!(f, "  {:>width$}  {bar:BAR$}  {}, {}", label(part), counted(part.files, "file"), format(part.bytes))?;
    }
    Ok(())
}

impl Diagnosis {
    pub(super) fn totals(&self) -> String {
        format!("{} rows in {}, {}", count(self.rows), counted(self.files as u64, "file"), format(self.bytes))
    }

    pub(super) fn layout_line(&self) -> String {
        match self.buckets.filter(|_| self.layout.buckets.is_none()) {
            Some(buckets) => format!("files named as {} of an unknown key", counted(buckets.into(), "bucket")),
            None => self.layout.to_string(),
        }
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let picture = &self.picture;
        writeln!(f, "{}: {}\n  layout: {}", printable(&self.target), self.totals(), printable(&self.layout_line()))?;
        if self.files > 0 {
            writeln!(f, "\nFile sizes (target {})", format(self.layout.target()))?;
            bars(f, picture.sizes.iter().map(|(part, _)| part), |part| part.files)?;
        }
        if !picture.partitions.is_empty() {
            let shown = if self.partitions > PARTITIONS {
                format!(" (the {PARTITIONS} largest of {})", count(self.partitions as u64))
            } else {
                String::new()
            };
            writeln!(f, "\nPartitions{shown}")?;
            bars(f, picture.partitions.iter().take(PARTITIONS), |part| part.bytes)?;
        }
        let sizes = picture.buckets.iter().map(|bucket| bucket.bytes);
        if let (Some(least), Some(most), Some(buckets)) = (sizes.clone().min(), sizes.clone().max(), self.buckets) {
            let line: String = sizes.map(|bytes| LEVELS[scaled(bytes, most, LEVELS.len() - 1)]).collect();
            writeln!(f, "\nBuckets 0 to {}\n  {line}  {} to {} a bar", buckets - 1, format(least), format(most))?;
        }
        match self.findings.len() {
            0 => writeln!(f, "\nHealthy: nothing to fix.")?,
            number => writeln!(f, "\n{}, costliest first", counted(number as u64, "finding"))?,
        }
        for (finding, rank) in self.findings.iter().zip(1..) {
            writeln!(f, "\n{rank}. {}", printable(&finding.summary))?;
            finding.evidence.iter().try_for_each(|line| writeln!(f, "   - {}", printable(line)))?;
            writeln!(f, "   Cause: {}\n   Fix:   {}", finding.explanation, printable(&finding.command))?;
        }
        Ok(())
    }
}
