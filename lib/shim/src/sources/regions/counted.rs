//! Tells `--counters` where regions begin and end. It needs that as they happen, and by name, so this
//! pairs them by the fold's rules.

use rankfold_rank_file::{Label, MAX_REGION_DEPTH, Mark};

use crate::sources::counters;
use crate::sources::labels;

struct Open {
    stack: u64,
    label: Label,
    /// `None` if it began in a pause.
    name: Option<&'static str>,
}

#[derive(Default)]
pub struct OpenRegions {
    open: Vec<Open>,
    too_deep: u64,
}

impl OpenRegions {
    #[cold]
    pub fn follow(&mut self, mark: Mark, label: Label, stack: u64, is_paused: bool) {
        match mark {
            Mark::Begin if self.open.len() >= MAX_REGION_DEPTH => self.too_deep += 1,
            Mark::Begin => {
                let name = labels::text(label).filter(|_| !is_paused);
                name.inspect(|name| counters::region(name, true));
                self.open.push(Open { stack, label, name });
            }
            Mark::End if self.too_deep > 0 => self.too_deep -= 1,
            Mark::End | Mark::EndIfOpen => {
                let is_meant =
                    |open: &Open| open.stack == stack && [Label::NONE, open.label].contains(&label);
                let depth = self.open.iter().rposition(is_meant).unwrap_or(self.open.len());
                let ended = self.open.extract_if(depth.., |open| open.stack == stack);
                ended.filter_map(|open| open.name).for_each(|name| counters::region(name, false));
            }
            _ => {}
        }
    }
}
