//! Walks a whole stack from any instruction, in a signal handler.

use std::sync::Arc;

use rankfold_rank_file::measure::{LOST_FRAMES, MAX_FRAMES, OWN_FRAMES};

use super::tables::Table;
use crate::arch::{self, FRAME_POINTER, Registers, STACK_POINTER};
use crate::unwind::{Frame, LiveStack, Step, Unwinder};

struct Walk<'a> {
    tables: &'a [Arc<Table>],
    stack: &'a LiveStack,
    unwinder: Unwinder,
}

/// Fills `frames`, innermost first, and returns how many there are.
pub fn walk(
    tables: &[Arc<Table>],
    registers: Registers,
    stack: &LiveStack,
    frames: &mut [u64; MAX_FRAMES],
) -> usize {
    let mut walk = Walk { tables, stack, unwinder: Unwinder::new() };
    let own = walk.table(self::walk as *const () as u64).map_or(0..0, |table| table.range.clone());
    let mut frame = Frame { pc: registers.pc + 1, ..registers };
    let (mut depth, mut sure_depth) = (0, None);
    for step in 0..2 * MAX_FRAMES {
        let address = if own.contains(&frame.pc) { OWN_FRAMES } else { frame.pc };
        if address != OWN_FRAMES || frames[..depth].last() != Some(&OWN_FRAMES) {
            frames[depth] = address;
            depth += 1;
        }
        let caller = match walk.caller(&frame) {
            Some(Step::EndOfStack) => return depth,
            Some(Step::Caller(caller)) => Some(caller),
            Some(Step::NoTable) => {
                sure_depth.get_or_insert(depth);
                walk.guess(&frame, step == 0)
            }
            None => None,
        };
        match caller.filter(|caller| caller.pc > OWN_FRAMES && depth < MAX_FRAMES - 1) {
            Some(caller) => frame = caller,
            None => break,
        }
    }
    // What followed a guess stands only if it led to the end of the stack.
    let depth = sure_depth.unwrap_or(depth);
    frames[depth] = LOST_FRAMES;
    depth + 1
}

impl<'a> Walk<'a> {
    fn table(&self, address: u64) -> Option<&'a Table> {
        let table = self.tables.get(self.tables.partition_point(|table| table.range.end <= address))?;
        table.range.contains(&address).then_some(table)
    }

    /// Without tables, as in a stub or in code made at run time: a frame that is still empty, or one
    /// that keeps a frame pointer.
    fn guess(&self, frame: &Frame, is_innermost: bool) -> Option<Frame> {
        let empty = arch::caller_of_empty_frame(frame, |address| self.stack.word_at(address));
        let linked = || {
            let (mut caller, link) = (*frame, frame.general[FRAME_POINTER]);
            caller.general[FRAME_POINTER] = self.stack.word_at(link)?;
            caller.pc = arch::code_address(self.stack.word_at(link + 8)?);
            caller.general[STACK_POINTER] = link + 16;
            (link >= frame.general[STACK_POINTER]).then_some(caller)
        };
        empty.filter(|caller| is_innermost && self.table(caller.pc).is_some()).or_else(linked)
    }

    /// `None` if the tables lead nowhere.
    fn caller(&mut self, frame: &Frame) -> Option<Step> {
        match self.table(frame.pc - 1).and_then(|table| table.sections.as_ref()) {
            Some(sections) => self.unwinder.step(sections, frame, self.stack),
            None => Some(Step::NoTable),
        }
    }
}
