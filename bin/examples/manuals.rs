//! Writes the commands' man pages and shell completions into a prefix's `share`, for `scripts/package`.

use std::fs::{self, File};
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
        clap_mangen::Man::new(command.clone()).render(&mut create("man/man1", format!("{name}.1"))?)?;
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
