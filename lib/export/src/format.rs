//! What each format says of itself.

use std::path::{Path, PathBuf};

use rankfold_files::{Layout, Product, Target};
use rankfold_profile::Profile;

use crate::task::Task;

/// Names the writer in each export, which is also how an earlier export is told from other files.
pub const CREATOR: &str = "Rankfold";

#[derive(Debug)]
pub struct Format {
    pub name: &'static str,
    pub about: &'static str,
    /// It can be of some ranks or of a stretch of time.
    pub takes_selection: bool,
    /// Of the file or directory, where the user gives none.
    pub default_name: &'static str,
    pub(crate) layout: Layout,
    pub(crate) write: fn(&Task<'_>, &Target) -> anyhow::Result<Exported>,
}

pub struct Exported {
    /// Of the whole run. Its notes hold for the export too.
    pub profile: Profile,
    /// A sentence for each thing that the format could not hold.
    pub remarks: Vec<String>,
    /// What to give the other tool. `None` for a stream.
    pub path: Option<PathBuf>,
}

impl Format {
    /// Writes `output`, whole or not at all. It replaces an earlier export of this format, and nothing else.
    /// `-` is standard output.
    pub fn export(&self, task: &Task<'_>, output: &Path) -> anyhow::Result<Exported> {
        let Self { name, default_name, layout, write, .. } = *self;
        let product = Product { name: format!("{name} export"), option: "-o", default_name, layout };
        write(task, &Target::prepare(output, product)?)
    }
}
