//! Each command as one call to the library.

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use bucketry::{Config, Input, Lake, WriteOptions};

use crate::arguments::{Arguments, Command, Engine};
use crate::output::Output;
use crate::terminal::Terminal;
use crate::{Result, demo, shell, summary};

pub fn run(Arguments { command, global }: Arguments) -> Result<ExitCode> {
    let terminal = Terminal::new();
    // Without a warehouse of the user's, the demo leaves nothing behind.
    let scratch =
        (matches!(command, Command::Demo { .. }) && global.warehouse.is_none()).then(tempfile::tempdir).transpose()?;
    let lake = Lake::open(Config {
        warehouse: global
            .warehouse
            .or(scratch.as_ref().map(|folder| folder.path().into()))
            .unwrap_or(Config::default().warehouse),
        memory: global.memory,
        threads: global.threads.map(usize::from),
        temp_dir: global.temp_dir,
        time_zone: global.time_zone,
        state_dir: global.state_dir,
        trust_layout: global.trust_layout,
        observer: terminal.clone(),
    })?;
    let output = Output { format: global.format, terminal: terminal.clone() };
    let outcome = dispatch(command, &lake, &output);
    terminal.clear();
    outcome
}

fn dispatch(command: Command, lake: &Lake, output: &Output) -> Result<ExitCode> {
    if matches!(command, Command::Sql { statements: None, file: None }) && std::io::stdin().is_terminal() {
        return shell::run(lake, output).map(|()| ExitCode::SUCCESS);
    }
    output.terminal.catch_interrupts()?;
    match command {
        Command::Demo { rows } => demo::run(lake, rows, output)?,
        Command::Write(write) => {
            let options = WriteOptions {
                layout: write.layout.request(),
                like: write.layout.like,
                mode: write.mode,
                max_partitions: write.max_partitions,
                in_place: write.in_place,
                dry_run: write.dry_run,
                text: write.text.into(),
            };
            output.summary(summary::of_write(&lake.write(Input::Sources(write.sources), &write.to, &options)?))?;
        }

        Command::Sql { statements, file } => {
            let text = statements.map_or_else(|| read_script(file), Ok)?;
            output.run_script(lake, &text)?;
        }
        Command::Describe { target, ddl } => {
            let table = lake.describe(&target)?;
            match ddl {
                Some(Engine::Spark) => output.text(&table.spark_ddl())?,
                Some(Engine::Athena) => output.text(&table.athena_ddl()?)?,
                None => output.rows(table.to_rows(true), lake.time_zone())?,
            }
        }
        Command::Adopt { path, name, layout } => {
            output.summary(summary::of_adoption(&lake.adopt(
                &path,
                &name,
                &layout.request(),
                layout.like.as_deref(),
            )?))?;
        }
        Command::Vacuum { target } => output.summary(summary::of_vacuum(&lake.vacuum(&target)?))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A file of statements, or else standard input.
fn read_script(file: Option<std::path::PathBuf>) -> Result<String> {
    let (mut text, name) =
        (String::new(), file.as_ref().map_or("standard input".into(), |path| path.display().to_string()));
    let source: std::io::Result<Box<dyn Read>> =
        file.map_or_else(|| Ok(Box::new(std::io::stdin()) as _), |path| Ok(Box::new(std::fs::File::open(path)?) as _));
    let read = source
        .and_then(|source| encoding_rs_io::DecodeReaderBytesBuilder::new().build(source).read_to_string(&mut text));
    read.map(|_| text).map_err(|cause| bucketry::Error::Io(format!("cannot read {name}: {cause}")).into())
}
