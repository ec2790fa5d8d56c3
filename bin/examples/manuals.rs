//! Writes the commands' man pages and shell completions into a prefix's `share`, for `scripts/package`.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;
use rankfold::{merge, report, run};

fn main() -> anyhow::Result<()> {
    let share = PathBuf::from(std::env::args_os().nth(1).context("name the directory to write")?);
    let create = |directory: &str, name: String| {
        fs::create_dir_all(share.join(directory))?;
        File::create(share.join(directory).join(name))
    };
    for mut command in [run::Arguments::command(), merge::Options::command(), report::Options::command()] {
        let name = command.get_name().to_owned();
        let mut page = Vec::new();
        clap_mangen::Man::new(command.clone()).render(&mut page)?;
        // The examples are laid out in columns, which filling would break.
        let page = String::from_utf8(page)?.replace(".SH EXTRA\nExamples:", ".SH EXAMPLES\n.nf");
        create("man/man1", format!("{name}.1"))?.write_all(page.as_bytes())?;
        for (shell, directory, file) in [
            (Shell::Bash, "bash-completion/completions", name.clone()),
            (Shell::Zsh, "zsh/site-functions", format!("_{name}")),
            (Shell::Fish, "fish/vendor_completions.d", format!("{name}.fish")),
        ] {
            clap_complete::generate(shell, &mut command, &name, &mut create(directory, file)?);
        }
    }
    Ok(())
}
