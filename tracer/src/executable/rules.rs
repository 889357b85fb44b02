//! How to get from an instruction to its function's caller, by a file's `.eh_frame` or Go's tables.

use gimli::{
    AArch64, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Register, RegisterRule, UnwindContext,
    UnwindSection, Vendor, X86_64,
};
use serde::{Deserialize, Serialize};

use super::file::ElfFile;
use super::go;
use crate::host::IS_ARM64;

/// What differs between architectures.
struct Abi {
    stack_pointer: Register,
    frame_pointer: Register,
    return_address: Register,
    vendor: Vendor,
}

const ABI: Abi = if IS_ARM64 {
    Abi {
        stack_pointer: AArch64::SP,
        frame_pointer: AArch64::X29,
        return_address: AArch64::X30,
        vendor: Vendor::AArch64,
    }
} else {
    Abi {
        stack_pointer: X86_64::RSP,
        frame_pointer: X86_64::RBP,
        return_address: X86_64::RA,
        vendor: Vendor::Default,
    }
};

/// Enough to search a static executable that has no `.eh_frame_hdr`.
const MAX_READS: u32 = 2_000_000;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum UnwindRule {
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

pub fn rule_at(file: &ElfFile, address: u64) -> UnwindRule {
    (go_rule(file, address).or_else(|| dwarf_rule(file, address))).unwrap_or(UnwindRule::Unknown)
}

fn go_rule(file: &ElfFile, address: u64) -> Option<UnwindRule> {
    let source = file.source(MAX_READS);
    let function = go::PcLineTable::read(&file.elf, &source)?.function(address)?;
    let has_frame = function.frame_bytes()? > 0;
    Some(UnwindRule::Go { has_frame })
}

fn dwarf_rule(file: &ElfFile, address: u64) -> Option<UnwindRule> {
    let (elf, source) = (&file.elf, file.source(MAX_READS));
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
        return Some(UnwindRule::Outermost);
    }
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
        return None;
    };
    if ![ABI.stack_pointer, ABI.frame_pointer].contains(&register) {
        return None;
    }
    Some(UnwindRule::Caller {
        is_from_frame_pointer: register == ABI.frame_pointer,
        offset,
        saved_frame_pointer: saved(ABI.frame_pointer)?,
        saved_return_address: saved(ABI.return_address)?,
        function_start: entry.initial_address(),
    })
}
