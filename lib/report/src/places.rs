//! Places in the program, as sentences and table cells name them.

use rankfold_profile::{Location, StretchEnd};

/// "halo.f90:212", or where the line is not known, the caller without templates and outer namespaces.
pub fn brief(location: &Location) -> String {
    if location.line.is_some() || location.caller.starts_with('<') || location.caller.contains("operator") {
        return location.short();
    }
    let mut depth = 0u32;
    let is_outside_templates = |character: &char| {
        depth += u32::from(*character == '<');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(u32::from(*character == '>'));
        is_outside
    };
    let name: String = location.caller.chars().filter(is_outside_templates).collect();
    name.rmatch_indices("::").nth(1).map_or(name.as_str(), |(at, _)| &name[at + 2..]).to_owned()
}

/// "at halo.f90:212", or "in exchange" where the line is not known.
pub fn at(location: &Location) -> String {
    format!("{} {}", if location.line.is_some() { "at" } else { "in" }, brief(location))
}

/// "MPI_Recv at halo.f90:212"
pub fn call_at(function: &str, location: &Location) -> String {
    format!("{function} {}", at(location))
}

/// "between solve.f90:88 and halo.f90:190". Where lines do not tell the ends apart, the calls do.
pub fn between(after: &StretchEnd, before: &StretchEnd) -> String {
    let (from, to) = (&after.location, &before.location);
    if after == before {
        format!("between one {} and the next", call_at(&after.function, from))
    } else if from == to {
        format!("between {} and {}", after.function, call_at(&before.function, to))
    } else if from.line.is_some() && to.line.is_some() {
        format!("between {} and {}", from.short(), to.short())
    } else {
        format!("between {} and {}", call_at(&after.function, from), call_at(&before.function, to))
    }
}

/// "solve.f90:88 → halo.f90:190": the same in the width of a cell.
pub fn stretch(after: &StretchEnd, before: &StretchEnd) -> String {
    if after.location == before.location && after != before {
        format!("{} → {}", after.function, call_at(&before.function, &before.location))
    } else {
        format!("{} → {}", brief(&after.location), brief(&before.location))
    }
}

/// The file's name and its directory's, since a long cell would lose its end.
pub fn short_path(path: &str) -> String {
    match path.rmatch_indices('/').nth(1) {
        Some((at @ 1.., _)) => format!("…{}", &path[at..]),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_lose_templates_and_outer_namespaces() {
        for (caller, shown) in [
            ("md::Comm<std::pair<int, a::b>>::forward", "Comm::forward"),
            ("halo::exchange", "halo::exchange"),
            ("lib.so+0x12", "lib.so+0x12"),
            ("a::b::operator<<", "a::b::operator<<"),
        ] {
            assert_eq!(brief(&Location { caller: caller.into(), ..Location::default() }), shown);
        }
    }
}
