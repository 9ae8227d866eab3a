//! Draws diagnoses as one page that needs no script and no network.

use bucketry_layout::size::{count, counted, format};
use html_escape::encode_quoted_attribute as text;

use super::picture::{Part, Picture};
use super::{Diagnosis, Finding};

/// The treemap's height, for a width of 100.
const TREEMAP_HEIGHT: f64 = 40.0;

/// All styles are scoped, so that the page can also stand inside a notebook.
pub fn page(diagnoses: &[Diagnosis]) -> String {
    let tables: String = diagnoses.iter().map(table).collect();
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
         <title>Bucketry doctor</title>\n<style>{}</style>\n<div class=bucketry>{tables}</div></html>\n",
        include_str!("page.css")
    )
}

fn section(title: &str, note: &str, body: Option<String>) -> String {
    body.map(|body| format!("<h2>{title}</h2><p class=note>{note}</p>{body}\n")).unwrap_or_default()
}

fn table(diagnosis: &Diagnosis) -> String {
    let picture = &diagnosis.picture;
    let findings = match diagnosis.findings.iter().map(finding).collect::<String>() {
        none if none.is_empty() => "<p class=healthy>Healthy: nothing to fix.</p>".to_owned(),
        some => format!("<ol>{some}</ol>"),
    };
    let target =
        format!("The number of files of each size. Green is near the target of {}.", format(diagnosis.layout.target()));
    format!(
        "<section><h1>{}</h1><p class=note>{} &middot; {}</p>\n{findings}\n{}{}{}</section>",
        text(&diagnosis.target),
        diagnosis.totals(),
        text(&diagnosis.layout_line()),
        section("File sizes", &target, histogram(picture)),
        section(
            "Partitions",
            "The area is the size. Darker ones have more files for their size.",
            treemap(&picture.partitions)
        ),
        section(
            "Buckets",
            "The size of each bucket, left to right, in each partition. Darker is larger.",
            heat_map(picture)
        ),
    )
}

fn finding(finding: &Finding) -> String {
    let evidence: String = finding.evidence.iter().map(|line| format!("<li>{}</li>", text(line))).collect();
    format!(
        "<li><h3>{}</h3><ul>{evidence}</ul><p>{}</p><pre>{}</pre></li>",
        text(&finding.summary),
        text(&finding.explanation),
        text(&finding.command)
    )
}

fn tip(part: &Part) -> String {
    format!("{}: {}, {}", text(&part.label), counted(part.files, "file"), format(part.bytes))
}

fn histogram(picture: &Picture) -> Option<String> {
    let most = picture.sizes.iter().map(|(part, _)| part.files).max()?;
    let row = |(part, is_near): &(Part, bool)| {
        let (width, class) = (85.0 * part.files as f64 / most as f64, if *is_near { "near" } else { "far" });
        let bar =
            if part.files == 0 { String::new() } else { format!("<i class={class} style='width:{width:.2}%'></i>") };
        format!("<span>{}</span><div title='{}'>{bar}{}</div>", part.label, tip(part), count(part.files))
    };
    Some(format!("<div class=histogram>{}</div>", picture.sizes.iter().map(row).collect::<String>()))
}

/// From pale to dark, for a share from 0 to 1.
fn shade(share: f64) -> String {
    format!("background:hsl(212 62% {:.0}%);color:{}", 90.0 - 58.0 * share, if share > 0.55 { "#fff" } else { "#123" })
}

/// Cuts a rectangle (left, top, width, height) in two along its longer side, where the parts' sizes balance best.
fn tile<'a>(parts: &'a [Part], area: [f64; 4], tiles: &mut Vec<(&'a Part, [f64; 4])>) {
    if let [part] = parts {
        return tiles.push((part, area));
    }
    let total: u64 = parts.iter().map(|part| part.bytes).sum();
    let (mut cut, mut first) = (1, parts[0].bytes);
    while cut + 1 < parts.len() && 2 * first + parts[cut].bytes <= total {
        (first, cut) = (first + parts[cut].bytes, cut + 1);
    }
    let (axis, mut halves) = (usize::from(area[3] > area[2]), [area; 2]);
    halves[0][2 + axis] *= first as f64 / total.max(1) as f64;
    halves[1][axis] += halves[0][2 + axis];
    halves[1][2 + axis] -= halves[0][2 + axis];
    tile(&parts[..cut], halves[0], tiles);
    tile(&parts[cut..], halves[1], tiles);
}

fn treemap(partitions: &[Part]) -> Option<String> {
    let density = |part: &Part| part.files as f64 / part.bytes.max(1) as f64;
    let (densest, mut tiles) = (partitions.iter().map(density).reduce(f64::max)?, Vec::new());
    tile(partitions, [0.0, 0.0, 100.0, TREEMAP_HEIGHT], &mut tiles);
    let draw = |(part, [left, top, width, height]): (&Part, [f64; 4])| {
        let label = if width > 7.0 && height > 4.0 {
            format!("{}<br>{}", text(&part.label), format(part.bytes))
        } else {
            String::new()
        };
        let [top, height] = [top, height].map(|length| 100.0 * length / TREEMAP_HEIGHT);
        let place = format!("left:{left:.2}%;top:{top:.2}%;width:{width:.2}%;height:{height:.2}%");
        format!("<div style='{place};{}' title='{}'>{label}</div>", shade(0.8 * density(part) / densest), tip(part))
    };
    Some(format!("<div class=treemap>{}</div>", tiles.into_iter().map(draw).collect::<String>()))
}

fn heat_map(Picture { buckets, heat, .. }: &Picture) -> Option<String> {
    let most = heat.iter().flat_map(|row| &row.1).max()?;
    let row = |(label, sizes): &(String, Vec<u64>)| {
        let cell = |(&bytes, bucket): (&u64, &Part)| {
            let style = if bytes == 0 { String::new() } else { shade(bytes as f64 / *most as f64) };
            format!("<i style='{style}' title='bucket {}: {}'></i>", bucket.label, format(bytes))
        };
        format!(
            "<span title='{0}'>{0}</span><div>{1}</div>",
            text(label),
            sizes.iter().zip(buckets).map(cell).collect::<String>()
        )
    };
    let axis = format!(
        "<span></span><p><b>{}</b>the darkest is {}<b>{}</b></p>",
        buckets.first()?.label,
        format(*most),
        buckets.last()?.label
    );
    Some(format!("<div class=heat>{}{axis}</div>", heat.iter().map(row).collect::<String>()))
}
