//! What Rankfold knows of MPI without `mpi.h`: one table of functions, and the three ABIs.
//!
//! Data only. It calls no library, and knows nothing of how calls are recorded.
#![forbid(unsafe_code)]

pub mod abi;
mod row;
mod table;

pub use row::{Kind, MAX_ARGUMENTS, Pattern, Role, Row};

/// A position in the table, as rank files store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function(pub u16);

impl Function {
    /// The function with this C name, such as `MPI_Send`.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|function| function.name() == name)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..ROWS.len() as u16).map(Self)
    }

    /// `None` for a position past the table, as in a file of a later release.
    pub fn row(self) -> Option<&'static Row> {
        ROWS.get(usize::from(self.0))
    }

    pub fn name(self) -> &'static str {
        self.row().map_or("MPI_(unknown)", |row| row.name)
    }
}

macro_rules! define_rows {
    ($($name:ident $($large:ident)?: $kind:ident $(($pattern:ident))? [$($role:ident)*];)*) => {
        /// Names the table's positions: `Position::Send as u16`.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        pub enum Position { $($name,)* }

        pub const ROWS: &[Row] = &[$(Row::new(
            Function(Position::$name as u16),
            concat!("MPI_", stringify!($name)),
            !stringify!($($large)?).is_empty(),
            Kind::$kind $((Pattern::$pattern))?,
            &[$(Role::$role,)*],
        ),)*];
    };
}
with_functions!(define_rows);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_those_of_the_specification() {
        let specified: Vec<_> = include_str!("../../../schemas/functions.txt").lines().collect();
        assert_eq!(Function::all().map(Function::name).collect::<Vec<_>>(), specified);
    }
}
