//! Linker names as their authors wrote them.

use addr2line::gimli::{self, DwLang};

/// The function's qualified name, without parameters or the suffixes of compiler-made copies.
pub fn function(symbol: &str, language: Option<DwLang>) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    // As in solve.constprop.0, main.cold and step._omp_fn.1.
    let symbol =
        symbol.split_once('.').map_or(symbol, |(name, _)| if name.is_empty() { symbol } else { name });
    cpp(symbol).or_else(|| fortran(symbol, language)).unwrap_or_else(|| symbol.to_owned())
}

/// A name that has no debugging information with it, such as a GPU kernel's. One that is not mangled stays whole.
pub fn demangled(symbol: &str) -> String {
    cpp(symbol).unwrap_or_else(|| symbol.to_owned())
}

fn cpp(symbol: &str) -> Option<String> {
    // Bare types have manglings too: a C function `f` would become "float".
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    parsed.demangle_with_options(&cpp_demangle::DemangleOptions::new().no_params().no_return_type()).ok()
}

fn fortran(symbol: &str, language: Option<DwLang>) -> Option<String> {
    let gfortran = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let ifort = || symbol.strip_suffix('_')?.split_once("_mp_");
    let flang = || symbol.strip_prefix("_QM")?.split_once('P');
    let is_fortran = language.map(|language| {
        matches!(
            language,
            gimli::DW_LANG_Fortran77
                | gimli::DW_LANG_Fortran90
                | gimli::DW_LANG_Fortran95
                | gimli::DW_LANG_Fortran03
                | gimli::DW_LANG_Fortran08
                | gimli::DW_LANG_Fortran18
        )
    });
    match (is_fortran, gfortran().or_else(ifort).or_else(flang)) {
        (Some(false), _) => None,
        (_, Some((module, procedure))) => Some(format!("{module}::{procedure}")),
        (_, None) if symbol == "MAIN__" => Some("MAIN".to_owned()),
        (Some(true), None) => symbol.strip_suffix('_').map(str::to_owned),
        (None, None) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_names_read_as_written() {
        for (symbol, name) in [
            ("_ZN9LAMMPS_NS9CommBrick12forward_commEi", "LAMMPS_NS::CommBrick::forward_comm"),
            ("_ZN4Grid4swapEv.cold", "Grid::swap"),
            ("_ZN7stencil4step17h0123456789abcdefE", "stencil::step"),
            ("__halo_MOD_exchange", "halo::exchange"),
            ("halo_mp_exchange_", "halo::exchange"),
            ("_QMhaloPexchange", "halo::exchange"),
            ("solve.constprop.0", "solve"),
            ("f", "f"),
            ("private_", "private_"),
        ] {
            assert_eq!(function(symbol, None), name);
        }
        assert_eq!(function("solve_", Some(gimli::DW_LANG_Fortran08)), "solve");
        assert_eq!(function("big_mp_add_", Some(gimli::DW_LANG_C11)), "big_mp_add_");
    }
}
