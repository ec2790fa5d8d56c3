//! Walks a stack by its unwind tables, from any instruction, without allocating.
//!
//! framehop, which finds call sites, follows three registers and no expression that reads memory. That
//! loses the frames of functions that realign their stack for vectors, and of the loader's trampolines.

use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, Evaluation, EvaluationResult, Location,
    NativeEndian, Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use rankfold_rank_file::measure::{LOST_FRAMES, MAX_FRAMES, OWN_FRAMES};

use super::stack::Readable;
use super::tables::Table;
use crate::arch::{self, FRAME_POINTER, Registers, STACK_POINTER};

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

struct InPlace;

impl gimli::UnwindContextStorage<usize> for InPlace {
    type Rules = [(Register, RegisterRule<usize>); 36];
    type Stack = [gimli::UnwindTableRow<usize, Self>; 4];
}

impl<R: gimli::Reader> gimli::EvaluationStorage<R> for InPlace {
    type Stack = [Value; 16];
    type ExpressionStack = [(R, R); 0];
    type Result = [gimli::Piece<R>; 1];
}

struct Walk<'a> {
    tables: &'a [Arc<Table>],
    stack: &'a Readable,
    context: UnwindContext<usize, InPlace>,
}

/// A frame. Its `pc` is just past a byte of the instruction that it is at.
type Frame = Registers;

enum Caller {
    Found(Frame),
    /// The stack ends here.
    None,
    /// No table covers the frame.
    Untold,
}

/// Fills `frames`, innermost first, and returns how many there are.
pub fn walk(
    tables: &[Arc<Table>],
    registers: Registers,
    stack: &Readable,
    frames: &mut [u64; MAX_FRAMES],
) -> usize {
    let mut walk = Walk { tables, stack, context: UnwindContext::new_in() };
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
            Some(Caller::None) => return depth,
            Some(Caller::Found(caller)) => Some(caller),
            Some(Caller::Untold) => {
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
    fn caller(&mut self, frame: &Frame) -> Option<Caller> {
        let at = frame.pc - 1;
        let Some([index, rules]) = self.table(at).and_then(|table| table.sections.as_ref()) else {
            return Some(Caller::Untold);
        };
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.address).set_eh_frame(rules.address);
        let index = EhFrameHdr::new(&index.bytes, NativeEndian).parse(&bases, 8).ok()?;
        let mut rules = EhFrame::new(&rules.bytes, NativeEndian);
        rules.set_vendor(arch::DWARF_VENDOR);
        let Ok(function) = index.table()?.fde_for_address(&rules, &bases, at, EhFrame::cie_from_offset)
        else {
            return Some(Caller::Untold);
        };
        let row = function.unwind_info_for_address(&rules, &bases, &mut self.context, at).ok()?;

        let stack = self.stack;
        let value = |register: Register| frame.general.get(usize::from(register.0)).copied();
        let evaluate = |expression: &UnwindExpression<usize>, first| {
            evaluate(expression.get(&rules).ok()?, function.cie().encoding(), first, &value, stack)
        };
        let base = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => value(*register)?.wrapping_add_signed(*offset),
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let (mut caller, link) = (*frame, function.cie().return_address_register());
        caller.general[STACK_POINTER] = base;
        for (register, rule) in row.registers() {
            let restored = match rule {
                RegisterRule::Undefined if *register == link => return Some(Caller::None),
                RegisterRule::Offset(offset) => stack.word_at(base.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(base.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => value(*other),
                RegisterRule::Expression(place) => {
                    evaluate(place, Some(base)).and_then(|at| stack.word_at(at))
                }
                RegisterRule::ValExpression(expression) => evaluate(expression, Some(base)),
                _ => continue,
            };
            // In an epilogue, a register that has been popped may still be said to lie in the frame.
            match (restored, caller.general.get_mut(usize::from(register.0))) {
                (Some(restored), Some(place)) => *place = restored,
                (None, _) if *register == link => return None,
                _ => {}
            }
        }
        let returns_to = arch::code_address(*caller.general.get(usize::from(link.0))?);
        // Beyond a signal handler lies an instruction that was interrupted, not one that has called.
        caller.pc = returns_to.wrapping_add(function.is_signal_trampoline().into());
        let position = |frame: &Frame| frame.general[STACK_POINTER];
        let advances = position(&caller) > position(frame)
            || position(&caller) == position(frame) && caller.pc != frame.pc;
        advances.then_some(Caller::Found(caller))
    }
}

fn evaluate(
    expression: gimli::Expression<Bytes<'_>>,
    encoding: gimli::Encoding,
    first: Option<u64>,
    value: &dyn Fn(Register) -> Option<u64>,
    stack: &Readable,
) -> Option<u64> {
    const MOST_OPERATIONS: u32 = 100;
    let mut evaluation = Evaluation::<_, InPlace>::new_in(expression.0, encoding);
    evaluation.set_max_iterations(MOST_OPERATIONS);
    first.inspect(|&first| evaluation.set_initial_value(first));
    let mut state = evaluation.evaluate().ok()?;
    loop {
        let resumed = match state {
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(value(register)?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(stack.word_at(address)?))
            }
            EvaluationResult::Complete => {
                let Location::Address { address } = evaluation.as_result().first()?.location else {
                    return None;
                };
                return Some(address);
            }
            _ => return None,
        };
        state = resumed.ok()?;
    }
}
