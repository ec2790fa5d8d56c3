//! Which regions are open on a thread, by the fold's rules. The shim needs that only for `--counters`.

use std::cell::RefCell;

use rankfold_rank_file::{Label, MAX_REGION_DEPTH, Mark};

use crate::threads::PerThread;

static NESTINGS: PerThread<RefCell<Nesting>> = PerThread::new();

struct Open {
    stack: u64,
    label: Label,
    /// It began in a pause.
    is_hidden: bool,
}

#[derive(Default)]
struct Nesting {
    open: Vec<Open>,
    too_deep: u64,
}

/// Takes in one event of the calling thread, and tells `on_change` of each region that it opens (true) or
/// closes (false). A region within itself is opened and closed once.
#[cold]
pub fn follow(mark: Mark, label: Label, stack: u64, is_paused: bool, on_change: impl Fn(Label, bool)) {
    NESTINGS.with_or_default(|nesting| nesting.borrow_mut().follow(mark, label, stack, is_paused, on_change));
}

impl Nesting {
    fn is_open(&self, label: Label) -> bool {
        self.open.iter().any(|open| open.label == label && !open.is_hidden)
    }

    fn follow(
        &mut self,
        mark: Mark,
        label: Label,
        stack: u64,
        is_paused: bool,
        on_change: impl Fn(Label, bool),
    ) {
        match mark {
            Mark::Begin if self.open.len() >= MAX_REGION_DEPTH => self.too_deep += 1,
            Mark::Begin => {
                if !is_paused && !self.is_open(label) {
                    on_change(label, true);
                }
                self.open.push(Open { stack, label, is_hidden: is_paused });
            }
            Mark::End if self.too_deep > 0 => self.too_deep -= 1,
            Mark::End | Mark::EndIfOpen => {
                let is_meant =
                    |open: &Open| open.stack == stack && [Label::NONE, open.label].contains(&label);
                let depth = self.open.iter().rposition(is_meant).unwrap_or(self.open.len());
                // Those that were begun within it, on the same stack, end with it.
                for at in (depth..self.open.len()).rev() {
                    if self.open[at].stack == stack {
                        let ended = self.open.remove(at);
                        if !ended.is_hidden && !self.is_open(ended.label) {
                            on_change(ended.label, false);
                        }
                    }
                }
            }
            _ => {}
        }
    }
}
