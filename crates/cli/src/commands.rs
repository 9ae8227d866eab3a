//! Each command as one call to the library.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use bucketry::{
    AdviseOptions, CompactOptions, Config, DoctorOptions, Error, Input, Lake, Observer, RewriteOptions, WriteOptions,
};
use clap::CommandFactory;

use crate::arguments::{Arguments, Command, Engine, Format, Global, Task};
use crate::output::Output;
use crate::summary::{self, Summary};
use crate::terminal::Terminal;
use crate::{Failure, Result, demo, shell};

pub fn config(global: Global, observer: Arc<dyn Observer>) -> Config {
    Config {
        warehouse: global.warehouse.unwrap_or(Config::default().warehouse),
        metastore: global.metastore.filter(|address| !address.is_empty()),
        cluster: global.cluster.filter(|address| !address.is_empty()),
        memory: global.memory,
        threads: global.threads.map(usize::from),
        temp_dir: global.temp_dir,
        time_zone: global.time_zone,
        state_dir: global.state_dir,
        trust_layout: global.trust_layout,
        observer,
    }
}

pub(crate) fn run(Arguments { command, mut global }: Arguments) -> Result<u8> {
    let terminal = Terminal::new();
    // Without a warehouse of the user's, the demo leaves nothing behind.
    let scratch =
        (matches!(command, Command::Demo { .. }) && global.warehouse.is_none()).then(tempfile::tempdir).transpose()?;
    if let Some(folder) = &scratch {
        (global.warehouse, global.metastore, global.cluster) = (Some(folder.path().into()), None, None);
    }
    let output = Output { format: global.format, terminal: terminal.clone() };
    let outcome = dispatch(command, &Lake::open(config(global, terminal.clone()))?, &output);
    terminal.clear();
    outcome
}

fn dispatch(command: Command, lake: &Lake, output: &Output) -> Result<u8> {
    if matches!(command, Command::Sql { statements: None, file: None }) && std::io::stdin().is_terminal() {
        return shell::run(lake, output).map(|()| 0);
    }
    output.terminal.catch_interrupts()?;
    match command {
        Command::Demo { rows } => demo::run(lake, rows, output)?,
        Command::Sql { statements, file } => {
            output.run_script(lake, &statements.map_or_else(|| read_script(file), Ok)?)?
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "bucketry", &mut script);
            output.text(&String::from_utf8_lossy(&script))?;
        }
        Command::Task(Task::Describe { target, ddl: None }) if output.format == Format::Csv => {
            output.rows(lake.describe(&target)?.to_rows(true), lake.time_zone())?;
        }
        Command::Task(task) => {
            let is_text = matches!(task, Task::Describe { ddl: Some(_), .. });
            let summary = report(task, lake, None)?;
            let printed = if is_text { output.text(&summary.text) } else { output.summary(&summary) };
            return printed.or_else(Failure::unless_pipe_closed).map(|()| summary.status);
        }
    }
    Ok(0)
}

/// `rows` stand in for a write's sources.
pub fn report(task: Task, lake: &Lake, rows: Option<Input>) -> bucketry::Result<Summary> {
    Ok(match task {
        Task::Write(write) => {
            let options = WriteOptions {
                layout: write.layout.request(),
                like: write.layout.like,
                mode: write.mode,
                max_partitions: write.layout.max_partitions,
                in_place: write.in_place,
                dry_run: write.dry_run,
                text: write.text.into(),
            };
            summary::of_write(&lake.write(rows.unwrap_or(Input::Sources(write.sources)), &write.to, &options)?)
        }
        Task::Describe { target, ddl } => {
            let table = lake.describe(&target)?;
            let text = match ddl {
                Some(Engine::Spark) => table.spark_ddl(),
                Some(Engine::Athena) => table.athena_ddl()?,
                None => crate::output::as_table(table.to_rows(true), lake.time_zone())?,
            };
            summary::of_description(&table, text)
        }
        Task::Adopt { path, name, layout } => {
            summary::of_adoption(&lake.adopt(&path, &name, &layout.request(), layout.like.as_deref())?)
        }
        Task::Doctor { target, verify, html, target_size } => {
            let checkup = lake.doctor(&target, &DoctorOptions { verify, target_size })?;
            let summary = summary::of_checkup(&checkup);
            if let Some(path) = html {
                std::fs::write(&path, checkup.to_html())
                    .map_err(|cause| Error::Io(format!("cannot write {}: {cause}", path.display())))?;
            }
            Summary { checkup: Some(checkup), ..summary }
        }
        Task::Compact { target, target_size, filter, dry_run } => summary::of_compaction(
            &lake.compact(&target, &CompactOptions { target_size, filter, dry_run, cluster_by: Vec::new() })?,
        ),
        Task::Rewrite { target, to, in_place, dry_run, schema, layout } => {
            let (request, schema) = (layout.request(), schema.unwrap_or_default());
            let options = RewriteOptions {
                layout: request,
                like: layout.like,
                schema,
                to,
                in_place,
                max_partitions: layout.max_partitions,
                dry_run,
            };
            summary::of_rewrite(&lake.rewrite(&target, &options)?)
        }
        Task::Vacuum { target, quarantine } => {
            summary::of_vacuum(&lake.vacuum(&target)?, quarantine.then(|| lake.quarantine(&target)).transpose()?)
        }
        Task::Advise { sources, queries, sql, target_size, text } => {
            let queries = queries.map(|file| read_script(Some(file))).transpose()?.or(sql);
            summary::of_advice(&lake.advise(&sources, &AdviseOptions { queries, target_size, text: text.into() })?)
        }
    })
}

/// A file of statements, or else standard input.
fn read_script(file: Option<PathBuf>) -> bucketry::Result<String> {
    let (mut text, name) =
        (String::new(), file.as_ref().map_or("standard input".into(), |path| path.display().to_string()));
    let source: std::io::Result<Box<dyn Read>> =
        file.map_or_else(|| Ok(Box::new(std::io::stdin()) as _), |path| Ok(Box::new(std::fs::File::open(path)?) as _));
    let read = source
        .and_then(|source| encoding_rs_io::DecodeReaderBytesBuilder::new().build(source).read_to_string(&mut text));
    read.map(|_| text).map_err(|cause| Error::Io(format!("cannot read {name}: {cause}")))
}
