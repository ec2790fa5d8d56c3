//! `rankfold-report`: loads what the options name, and writes the output that they ask for.

mod critical;
mod export;
mod messages;
mod options;
mod serve;
mod sinks;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail};
use rankfold_files::{Layout, Product, Signature, Target};
use rankfold_report::{Diff, Report, Table, html, tables};

pub use options::Options;

use self::messages::say;
use crate::{Outcome, load_profile};

pub fn run(options: &Options) -> anyhow::Result<Outcome> {
    if let Some(format) = options.export.format {
        return export::run(format, &options.export, &options.run);
    }
    let (profile, critical) = if options.needs_critical_path() {
        critical::analyse(&options.run).map(|(profile, critical)| (profile, Some(critical)))?
    } else {
        (load_profile(&options.run)?, None)
    };
    let baseline = options.diff.as_deref().map(load_profile).transpose()?;
    let outcome = baseline.iter().map(Outcome::of).fold(Outcome::of(&profile), Ord::max);
    if options.open {
        return serve::timeline(&options.run).map(|()| outcome);
    }
    let report = Report::new(&profile, critical.as_ref(), &options.run);
    let before =
        baseline.as_ref().zip(options.diff.as_deref()).map(|(profile, run)| Report::new(profile, None, run));
    let diff = before.as_ref().map(|before| Diff { before, after: &report });

    let mut text = Vec::new();
    match (options, &diff) {
        (Options { html: Some(path), .. }, _) => write_page(path, &report.html(before.as_ref()))?,
        (Options { csv: Some(name), .. }, _) => table(name, &report, diff.as_ref())?.write_csv(&mut text)?,
        (Options { table: Some(name), .. }, _) => {
            table(name, &report, diff.as_ref())?.write_whole(&mut text)?
        }
        (_, Some(diff)) => diff.write_screen(&mut text)?,
        (_, None) => report.write_screen(&mut text)?,
    }
    let printed = anstream::stdout().write_all(&text);
    if options.csv.is_some() || options.table.is_some() {
        report.state().iter().chain(profile.notes.iter().map(|note| &note.text)).for_each(|note| say(note));
    }
    // A closed pipe must not turn a failed check into a success.
    if let Some(failure) = diff.zip(options.fail_above).and_then(|(diff, limit)| diff.failure(limit)) {
        say(&failure);
        return Ok(Outcome::Failed);
    }
    printed.context("cannot write the report")?;
    Ok(outcome)
}

fn table(name: &str, report: &Report, diff: Option<&Diff>) -> anyhow::Result<Table> {
    match (tables::ALL.iter().find(|entry| entry.name == name), diff) {
        (Some(entry), None) => Ok((entry.build)(report)),
        (None, Some(diff)) => Ok(diff.changes()),
        (None, None) => bail!("the table `{name}` compares two runs. Add --diff OTHER"),
        (Some(_), Some(_)) => {
            bail!("the table `{name}` is of one run. Leave out --diff, or ask for `changes`")
        }
    }
}

fn write_page(path: &Path, page: &str) -> anyhow::Result<()> {
    let product = Product {
        name: "Rankfold report".to_owned(),
        option: "--html",
        default_name: "report.html",
        layout: Layout::File { signature: Signature::Head(html::SIGNATURE) },
    };
    let written = Target::prepare(path, product)?.write_file(|out| Ok(out.write_all(page.as_bytes())?))?;
    written.inspect(|path| say(&format!("wrote {}", path.display())));
    Ok(())
}
