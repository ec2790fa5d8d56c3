//! One step up a stack by the unwind tables, from any instruction, without allocating.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, Evaluation, EvaluationResult,
    FrameDescriptionEntry, Location, NativeEndian, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value,
};

use crate::arch::{self, Caller, FRAME_POINTER, Registers, STACK_POINTER};
use crate::modules::UnwindSections;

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

/// A frame. Its `pc` is just past a byte of the instruction that it is at.
pub type Frame = Registers;

pub enum Step {
    Caller(Frame),
    EndOfStack,
    /// No table covers the frame.
    NoTable,
}

/// The addresses that an unwinding may read.
pub struct LiveStack(Range<u64>);

impl LiveStack {
    /// # Safety
    /// Every address in `range` to which the unwind tables lead can be read while this is used.
    pub unsafe fn new(range: Range<usize>) -> Self {
        Self(range.start as u64..range.end as u64)
    }

    #[inline]
    pub fn word_at(&self, address: u64) -> Option<u64> {
        let is_within = self.0.contains(&address) && address + 8 <= self.0.end;
        // SAFETY: whoever called `new` has promised that it can be read.
        is_within.then(|| unsafe { (address as *const u64).read_unaligned() })
    }
}

/// What the tables say of nearly every frame that has made a call: its caller is found from its stack pointer
/// or its frame pointer, by fixed offsets. Applying this takes a few instructions, and reading the tables thousands.
#[derive(Clone, Copy)]
pub struct Rule {
    is_from_frame_pointer: bool,
    /// To the caller's stack pointer. The other two offsets are from there.
    base_offset: i32,
    return_address_offset: i32,
    frame_pointer_offset: Option<i32>,
}

impl Rule {
    #[inline]
    pub fn apply(self, frame: Caller, stack: &LiveStack) -> Option<Caller> {
        let from = if self.is_from_frame_pointer { frame.frame_pointer } else { frame.stack_pointer };
        let base = from.wrapping_add_signed(self.base_offset as isize);
        let saved = |offset: i32| stack.word_at((base as u64).wrapping_add_signed(offset.into()));
        Some(Caller {
            return_address: arch::code_address(saved(self.return_address_offset)?) as usize,
            stack_pointer: base,
            frame_pointer: self.frame_pointer_offset.map_or(Some(frame.frame_pointer as u64), saved)?
                as usize,
        })
    }
}

/// A function's entry in the tables, and what is needed to read it.
type Entry<'a> = (FrameDescriptionEntry<Bytes<'a>>, EhFrame<Bytes<'a>>, BaseAddresses);

fn entry_at(sections: &UnwindSections, address: u64) -> Option<Entry<'_>> {
    let UnwindSections { index, rules } = sections;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.address).set_eh_frame(rules.address);
    let index = EhFrameHdr::new(&index.bytes, NativeEndian).parse(&bases, 8).ok()?;
    let mut rules = EhFrame::new(&rules.bytes, NativeEndian);
    rules.set_vendor(arch::DWARF_VENDOR);
    let function = index.table()?.fde_for_address(&rules, &bases, address, EhFrame::cie_from_offset).ok()?;
    Some((function, rules, bases))
}

/// Whether the tables say that the frame at `pc` returns from a signal handler. `None` if they do not cover it.
pub fn is_signal_frame(sections: &UnwindSections, pc: u64) -> Option<bool> {
    entry_at(sections, pc - 1).map(|(function, ..)| function.is_signal_trampoline())
}

/// Room to work in, of about 5 KiB.
pub struct Unwinder(UnwindContext<usize, InPlace>);

impl Unwinder {
    #[inline(always)]
    pub fn new() -> Self {
        Self(UnwindContext::new_in())
    }

    /// The rule of the frame that a call returns to, or `None` if that frame needs [`Self::step`].
    pub fn rule(&mut self, sections: &UnwindSections, return_address: u64) -> Option<Rule> {
        let (function, rules, bases) = entry_at(sections, return_address - 1)?;
        let row = function.unwind_info_for_address(&rules, &bases, &mut self.0, return_address - 1).ok()?;
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let base =
            Some(usize::from(register.0)).filter(|base| [FRAME_POINTER, STACK_POINTER].contains(base))?;
        let offset_of = |wanted: Register| match row.registers().find(|(register, _)| *register == wanted) {
            Some((_, RegisterRule::Offset(offset))) => i32::try_from(*offset).ok().map(Some),
            None | Some((_, RegisterRule::SameValue)) => Some(None),
            Some(_) => None,
        };
        Some(Rule {
            is_from_frame_pointer: base == FRAME_POINTER,
            base_offset: offset.try_into().ok()?,
            return_address_offset: offset_of(function.cie().return_address_register())??,
            frame_pointer_offset: offset_of(Register(FRAME_POINTER as u16))?,
        })
    }

    /// `None` if the tables lead nowhere.
    pub fn step(&mut self, sections: &UnwindSections, frame: &Frame, stack: &LiveStack) -> Option<Step> {
        let at = frame.pc - 1;
        let Some((function, rules, bases)) = entry_at(sections, at) else { return Some(Step::NoTable) };
        let row = function.unwind_info_for_address(&rules, &bases, &mut self.0, at).ok()?;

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
                RegisterRule::Undefined if *register == link => return Some(Step::EndOfStack),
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
        advances.then_some(Step::Caller(caller))
    }
}

fn evaluate(
    expression: gimli::Expression<Bytes<'_>>,
    encoding: gimli::Encoding,
    first: Option<u64>,
    value: &dyn Fn(Register) -> Option<u64>,
    stack: &LiveStack,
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
