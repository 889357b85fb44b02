//! Unwinds a copy of a stack by `.eh_frame`. Frame pointers serve only for Go: in code that
//! was built without them, they skip a function and blame its caller.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use gimli::{
    AArch64, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Register, RegisterRule, UnwindContext,
    UnwindSection, Vendor, X86_64,
};
use oomwhy_stacks_common::{MAX_NATIVE_FRAMES, PAGE_BYTES};

use super::binary::Binary;
use super::go;
use crate::sources::stacks::architecture::IS_ARM64;

/// What differs between architectures.
struct Abi {
    stack_pointer: Register,
    frame_pointer: Register,
    return_address: Register,
    /// The other bits of a return address can hold its signature.
    address_bits: u64,
    vendor: Vendor,
}

const ABI: Abi = if IS_ARM64 {
    Abi {
        stack_pointer: AArch64::SP,
        frame_pointer: AArch64::X29,
        return_address: AArch64::X30,
        address_bits: (1 << 48) - 1,
        vendor: Vendor::AArch64,
    }
} else {
    Abi {
        stack_pointer: X86_64::RSP,
        frame_pointer: X86_64::RBP,
        return_address: X86_64::RA,
        address_bits: u64::MAX,
        vendor: Vendor::Default,
    }
};

/// Enough to search a static executable that has no `.eh_frame_hdr`.
const MAX_READS: u32 = 2_000_000;
const MAX_CACHED_RULES: usize = 4096;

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

/// How to get from an instruction to its function's caller.
#[derive(Debug, Clone, Copy)]
enum Rule {
    /// The caller's stack pointer is `offset` above ours, or above the frame pointer.
    Caller {
        is_from_frame_pointer: bool,
        offset: i64,
        /// Where the caller's frame pointer is, from its stack pointer, if this function saved it.
        saved_frame_pointer: Option<i64>,
        /// The same for the return address, which is otherwise still in the link register.
        saved_return_address: Option<i64>,
        function_start: u64,
    },
    /// Go, in a function that has or has not made a frame.
    Go {
        has_frame: bool,
    },
    Outermost,
    Unknown,
}

/// Innermost first. An address is that of the call, and not of the instruction after it.
#[derive(Default)]
pub struct Unwound {
    pub calls: Vec<(Arc<Binary>, u64)>,
    /// Where the innermost function starts.
    pub function_start: Option<u64>,
    pub is_whole: bool,
}

/// The weak pointer keeps a file's place in memory from being reused for another.
#[derive(Default)]
pub struct Unwinder(HashMap<(usize, u64), (Weak<Binary>, Rule)>);

impl Unwinder {
    /// `locate` says which file has the code at an address, and at which of its own addresses.
    pub fn unwind(
        &mut self,
        registers: &Registers,
        mut locate: impl FnMut(u64) -> Option<(Arc<Binary>, u64)>,
    ) -> Unwound {
        let mut unwound = Unwound::default();
        let mut next = registers.addresses.first().map(|&address| Position {
            address,
            stack_pointer: registers.stack_pointer,
            frame_pointer: registers.frame_pointer,
            link_register: registers.link_register,
        });
        while unwound.calls.len() < MAX_NATIVE_FRAMES
            && let Some(position) = next
            && let Some((binary, address)) = locate(position.address)
        {
            let rule = self.rule(&binary, address);
            unwound.calls.push((binary, address));
            match rule {
                Rule::Go { has_frame } if unwound.calls.len() == 1 => {
                    let callers = go_callers(registers, has_frame);
                    let callers = callers.map_while(|address| locate(address.checked_sub(1)?));
                    unwound.calls.extend(callers.take(MAX_NATIVE_FRAMES - 1));
                    unwound.is_whole = unwound.calls.len() < MAX_NATIVE_FRAMES;
                }
                Rule::Caller { function_start, .. } if unwound.calls.len() == 1 => {
                    unwound.function_start = Some(function_start);
                }
                Rule::Outermost => unwound.is_whole = true,
                _ => {}
            }
            next = caller(rule, registers, position);
        }
        unwound
    }

    fn rule(&mut self, binary: &Arc<Binary>, address: u64) -> Rule {
        if self.0.len() >= MAX_CACHED_RULES {
            self.0.clear();
        }
        let find = || {
            let rule = go_rule(binary, address).or_else(|| dwarf_rule(binary, address));
            (Arc::downgrade(binary), rule.unwrap_or(Rule::Unknown))
        };
        let key = (Arc::as_ptr(binary).addr(), address);
        self.0.entry(key).or_insert_with(find).1
    }
}

fn caller(rule: Rule, registers: &Registers, callee: Position) -> Option<Position> {
    let Rule::Caller {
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
        address: (return_address & ABI.address_bits).checked_sub(1)?,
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

fn go_rule(binary: &Binary, address: u64) -> Option<Rule> {
    let source = binary.source(MAX_READS);
    let function = go::Table::read(&binary.elf, &source)?.function(address)?;
    let has_frame = function.frame_bytes()? > 0;
    Some(Rule::Go { has_frame })
}

fn dwarf_rule(binary: &Binary, address: u64) -> Option<Rule> {
    let (elf, source) = (&binary.elf, binary.source(MAX_READS));
    let mut frames = EhFrame::from(elf.section(&source, ".eh_frame")?);
    frames.set_address_size(8);
    frames.set_vendor(ABI.vendor);
    let mut bases = BaseAddresses::default().set_eh_frame(elf.extent(".eh_frame")?.address);
    let entry = match elf.section(&source, ".eh_frame_hdr") {
        Some(index) => {
            bases = bases.set_eh_frame_hdr(elf.extent(".eh_frame_hdr")?.address);
            let index = EhFrameHdr::from(index).parse(&bases, 8).ok()?;
            (index.table()?).fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset)
        }
        None => frames.fde_for_address(&bases, address, EhFrame::cie_from_offset),
    };
    let (entry, mut context) = (entry.ok()?, Box::new(UnwindContext::new()));
    let row = entry
        .unwind_info_for_address(&frames, &bases, &mut context, address)
        .ok()?;
    let saved = |register| match row.register(register) {
        Some(RegisterRule::Offset(offset)) => Some(Some(offset)),
        None | Some(RegisterRule::SameValue) => Some(None),
        Some(_) => None,
    };
    if row.register(ABI.return_address) == Some(RegisterRule::Undefined) {
        return Some(Rule::Outermost);
    }
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
        return None;
    };
    if ![ABI.stack_pointer, ABI.frame_pointer].contains(&register) {
        return None;
    }
    Some(Rule::Caller {
        is_from_frame_pointer: register == ABI.frame_pointer,
        offset,
        saved_frame_pointer: saved(ABI.frame_pointer)?,
        saved_return_address: saved(ABI.return_address)?,
        function_start: entry.initial_address(),
    })
}
