//! Times one call of the Rust API, for the benchmark, and prints its seconds.
//!
//! `timed WAREHOUSE query SQL` or `timed WAREHOUSE write SOURCE TARGET KEY BUCKETS`

use bucketry::{Config, Lake, LayoutRequest, WriteOptions};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let (warehouse, words) = words.split_first().ok_or("name a warehouse")?;
    let started = std::time::Instant::now();
    let lake = Lake::open(Config { warehouse: warehouse.into(), ..Config::default() })?;
    match words {
        [verb, sql] if verb == "query" => lake.sql(sql)?.into_iter().flatten().try_for_each(|batch| batch.map(drop))?,
        [verb, source, target, key, buckets] if verb == "write" => {
            let key = Some(vec![key.clone()]);
            let layout = LayoutRequest {
                bucket_by: key.clone(),
                buckets: Some(buckets.parse()?),
                sort_by: key,
                ..LayoutRequest::default()
            };
            lake.write(source.as_str(), target, &WriteOptions { layout, ..WriteOptions::default() })?;
        }
        _ => return Err("give query SQL, or write SOURCE TARGET KEY BUCKETS".into()),
    }
    println!("{}", started.elapsed().as_secs_f64());
    Ok(())
}
