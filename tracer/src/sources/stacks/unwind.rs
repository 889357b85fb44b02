//! Unwinds a copy of a stack by the rules of its code. Frame pointers serve only for Go: in code that
//! was built without them, they skip a function and blame its caller.

use oomwhy_stacks_common::{MAX_NATIVE_FRAMES, PAGE_BYTES};

use crate::executable::UnwindRule;
use crate::host::IS_ARM64;

/// On arm64, the other bits of a return address can hold its signature.
const ADDRESS_BITS: u64 = if IS_ARM64 { (1 << 48) - 1 } else { u64::MAX };

pub struct Registers<'a> {
    /// The instruction pointer, and then the return addresses that frame pointers lead to.
    pub addresses: &'a [u64],
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// On arm64 a call leaves its return address here, and not on the stack.
    pub link_register: Option<u64>,
    /// From the start of the stack pointer's page.
    pub stack: &'a [u8],
}

impl Registers<'_> {
    fn word_at(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.stack_pointer & !(PAGE_BYTES - 1))?;
        let bytes = self.stack.get(usize::try_from(offset).ok()?..)?;
        Some(u64::from_le_bytes(*bytes.first_chunk()?))
    }
}

/// The registers of one call.
#[derive(Clone, Copy)]
struct Position {
    address: u64,
    stack_pointer: u64,
    frame_pointer: u64,
    /// It is known only in the innermost call.
    link_register: Option<u64>,
}

pub struct Unwound<C> {
    /// Innermost first.
    pub calls: Vec<C>,
    /// Where the innermost function starts.
    pub function_start: Option<u64>,
    pub is_whole: bool,
}

/// `locate` gives the call at an address, and its rule. A caller's address is that of the call, and
/// not of the instruction after it.
pub fn unwind<C>(
    registers: &Registers,
    mut locate: impl FnMut(u64) -> Option<(C, UnwindRule)>,
) -> Unwound<C> {
    let mut unwound = Unwound {
        calls: Vec::new(),
        function_start: None,
        is_whole: false,
    };
    let mut next = registers.addresses.first().map(|&address| Position {
        address,
        stack_pointer: registers.stack_pointer,
        frame_pointer: registers.frame_pointer,
        link_register: registers.link_register,
    });
    while unwound.calls.len() < MAX_NATIVE_FRAMES
        && let Some(position) = next
        && let Some((call, rule)) = locate(position.address)
    {
        unwound.calls.push(call);
        match rule {
            UnwindRule::Go { has_frame } if unwound.calls.len() == 1 => {
                let callers = go_callers(registers, has_frame);
                let callers = callers.map_while(|address| Some(locate(address.checked_sub(1)?)?.0));
                unwound.calls.extend(callers.take(MAX_NATIVE_FRAMES - 1));
                unwound.is_whole = unwound.calls.len() < MAX_NATIVE_FRAMES;
            }
            UnwindRule::Caller { function_start, .. } if unwound.calls.len() == 1 => {
                unwound.function_start = Some(function_start);
            }
            UnwindRule::Outermost => unwound.is_whole = true,
            _ => {}
        }
        next = caller(rule, registers, position);
    }
    unwound
}

fn caller(rule: UnwindRule, registers: &Registers, callee: Position) -> Option<Position> {
    let UnwindRule::Caller {
        is_from_frame_pointer,
        offset,
        saved_frame_pointer,
        saved_return_address,
        ..
    } = rule
    else {
        return None;
    };
    let base = if is_from_frame_pointer {
        callee.frame_pointer
    } else {
        callee.stack_pointer
    };
    let stack_pointer = base.checked_add_signed(offset)?;
    // Only a function that saved nothing can have the stack pointer of its caller.
    let has_own_frame = stack_pointer > callee.stack_pointer;
    let saved = |offset| {
        let address = stack_pointer.checked_add_signed(offset)?;
        registers.word_at(address).filter(|_| has_own_frame)
    };
    let return_address = saved_return_address.map_or(callee.link_register, saved)?;
    Some(Position {
        address: (return_address & ADDRESS_BITS).checked_sub(1)?,
        stack_pointer,
        frame_pointer: saved_frame_pointer.map_or(Some(callee.frame_pointer), saved)?,
        link_register: None,
    })
}

/// `memmove` and its like make no frame, so frame pointers alone would skip their caller.
fn go_callers(registers: &Registers, has_frame: bool) -> impl Iterator<Item = u64> {
    let on_stack = || registers.word_at(registers.stack_pointer);
    let skipped = (registers.link_register.or_else(on_stack)).filter(|_| !has_frame);
    (skipped.into_iter()).chain(registers.addresses.iter().skip(1).copied())
}
