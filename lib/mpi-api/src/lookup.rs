//! The table as values, and the look-up of a function in it.

use crate::row::{Category, Function, Kind, Pattern, Role, Row, WaitsFor};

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
    ($($name:ident $($large:ident)?: $category:ident, $kind:ident $(($pattern:ident))?, $waits_for:ident
        [$($role:ident)*];)*) => {
        /// Names the table's positions: `Position::Send as u16`.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        pub enum Position { $($name,)* }

        pub const ROWS: &[Row] = &[$(Row::new(
            Function(Position::$name as u16),
            concat!("MPI_", stringify!($name)),
            !stringify!($($large)?).is_empty(),
            Category::$category,
            Kind::$kind $((Pattern::$pattern))?,
            WaitsFor::$waits_for,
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

    #[test]
    fn all_forms_of_an_operation_agree() {
        for row in ROWS.iter().filter(|row| !row.is_blocking()) {
            let stem = row.name["MPI_".len()..].trim_end_matches("_init").to_lowercase();
            let is_form = |other: &&Row| {
                let name = other.name["MPI_".len()..].to_lowercase();
                other.is_blocking() && [name.clone(), format!("i{name}"), format!("r{name}")].contains(&stem)
            };
            for other in ROWS.iter().filter(is_form) {
                assert_eq!((row.category, row.waits_for), (other.category, other.waits_for), "{}", row.name);
            }
        }
    }
}
