//! The calling-context tree as a flame graph, with callers above their callees.

use std::cmp::Reverse;

use maud::{Markup, html};
use rankfold_profile::text::{duration, printable};

use crate::figures::{percent, ratio};
use crate::report::Report;
use crate::tables::measured::{basis, depths};
use crate::wording::shortened;

const MOST_FRAMES: usize = 1200;
const LONGEST_NAME: usize = 100;

pub fn graph(&Report { profile, .. }: &Report) -> Option<Markup> {
    let sampling = profile.sampling.as_ref().filter(|sampling| !sampling.tree.is_empty())?;
    // Where each frame starts, and where its next callee will.
    let (mut places, mut next_root_ns) = (Vec::<(u64, u64)>::new(), 0u64);
    for context in &sampling.tree {
        let parent = context.parent.and_then(|parent| places.get_mut(parent as usize));
        let next_ns = parent.map_or(&mut next_root_ns, |(_, next_ns)| next_ns);
        let start_ns = std::mem::replace(next_ns, next_ns.saturating_add(context.time_ns.total));
        places.push((start_ns, start_ns));
    }
    let mut frames: Vec<_> = sampling.tree.iter().zip(places).zip(depths(profile)).collect();
    frames.sort_by_key(|((context, _), _)| Reverse(context.time_ns.total));
    frames.truncate(MOST_FRAMES);
    let rows = frames.iter().map(|(_, depth)| depth + 1).max()?;
    let part = |ns| ratio(ns, sampling.total_ns);

    let body = html! {
        .legend {
            span.key.computing {} "program" span.key.waiting {} "MPI" span.key.other {} "unnamed, or the tracer"
        }
        .scroll.flames tabindex="0" { .flame style={ "--rows:" (rows) } {
            @for ((context, (start_ns, _)), depth) in frames {
                @if let Some(function) = profile.samples.get(context.function as usize) {
                    @let (name, time) = (shortened(&printable(&function.function), LONGEST_NAME), context.time_ns);
                    @let kind = if function.is_mpi() { "waiting" } else if function.is_stand_in() { "other" } else { "computing" };
                    button class=(kind)
                        style=(format!("--x:{:.6};--w:{:.6};--d:{depth}", part(start_ns), part(time.total)))
                        data-tip=(format!(
                            "{name}: {}, self {}. A rank spends {} to {} here, most on rank {}.",
                            percent(part(time.total)), percent(part(context.self_ns)),
                            duration(time.min), duration(time.max), time.max_rank
                        )) { span { (name) } }
                }
            }
        } }
    };
    let caption = format!(
        "{} All ranks and threads together. Click a function to widen it, and the background to go back.",
        basis(profile)
    );
    Some(super::layout::section("Flame graph", &caption, body))
}
