//! The files of code that a program had loaded.

use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use crate::elf::Elf;

/// An executable or shared library as it was when the program ran, wherever a process loaded it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    /// Empty if the linker wrote none.
    pub build_id: Vec<u8>,
    /// The file's mtime since 1970: the check where there is no build id.
    pub modified_ns: u64,
}

impl Module {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The module's file if it is still the one that ran, or else what became of it.
    pub(crate) fn open(&self) -> Result<Elf, String> {
        let file = Elf::open(self.path.as_ref()).map_err(|error| match error.kind() {
            ErrorKind::NotFound => "is not there any more".to_owned(),
            _ => format!("cannot be read ({error})"),
        })?;
        let unchanged = match self.build_id.as_slice() {
            [] => file.modified_ns == self.modified_ns,
            id => file.build_id() == Some(id),
        };
        if unchanged { Ok(file) } else { Err("has been rebuilt or replaced since the run".to_owned()) }
    }
}
