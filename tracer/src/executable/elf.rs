//! The headers of an ELF file for this machine: where its code and the sections that we read are.

use std::fmt::Write;
use std::ops::Range;

use gimli::Reader;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, NoteHeader64, ProgramHeader64, SectionHeader64};
use serde::{Deserialize, Serialize};

use super::reader::{Source, Span};
use crate::host::IS_ARM64;

const MACHINE: u16 = if IS_ARM64 {
    elf::EM_AARCH64
} else {
    elf::EM_X86_64
};
const MAX_SEGMENTS: u16 = 64;
const MAX_SECTIONS: u16 = 512;
const MAX_BUILD_ID_BYTES: usize = 64;

/// The only ones that are kept.
const SECTIONS: &[&str] = &[
    ".text",
    ".eh_frame",
    ".eh_frame_hdr",
    ".symtab",
    ".strtab",
    ".dynsym",
    ".dynstr",
    ".gopclntab",
    ".go.buildinfo",
    ".go.module",
    ".note.gnu.build-id",
    ".PyRuntime",
    ".rodata",
    ".debug_abbrev",
    ".debug_addr",
    ".debug_aranges",
    ".debug_info",
    ".debug_line",
    ".debug_line_str",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_str",
    ".debug_str_offsets",
];

/// Bytes of the file, and the address that the linker gave to the first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Extent {
    pub address: u64,
    pub bytes: Range<usize>,
}

impl Extent {
    fn new(address: u64, offset: u64, size: u64) -> Option<Self> {
        let bytes = offset.try_into().ok()?..offset.checked_add(size)?.try_into().ok()?;
        Some(Self { address, bytes })
    }
}

#[derive(Debug)]
pub struct Elf {
    pub code: Vec<Extent>,
    sections: Vec<(&'static str, Extent)>,
}

impl Elf {
    pub fn parse(source: &Source) -> Option<Self> {
        let file = source.span(0..usize::MAX);
        let header: FileHeader64<LE> = file.at(0)?.read_struct()?;
        if header.e_ident.magic != elf::ELFMAG
            || header.e_ident.class != elf::ELFCLASS64
            || header.e_machine.get(LE) != MACHINE
        {
            return None;
        }
        let mut code = Vec::new();
        let mut segments = file.at(header.e_phoff.get(LE))?;
        for _ in 0..header.e_phnum.get(LE).min(MAX_SEGMENTS) {
            let segment: ProgramHeader64<LE> = segments.read_struct()?;
            if segment.p_type.get(LE) == elf::PT_LOAD && segment.p_flags.get(LE) & elf::PF_X != 0 {
                let (offset, size) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
                code.extend(Extent::new(segment.p_vaddr.get(LE), offset, size));
            }
        }
        // A program runs without its section headers.
        let sections = sections(file, &header).unwrap_or_default();
        Some(Self { code, sections })
    }

    pub fn extent(&self, name: &str) -> Option<&Extent> {
        let found = self.sections.iter().find(|(known, _)| *known == name);
        found.map(|(_, extent)| extent)
    }

    pub fn section<'a>(&self, source: &'a Source, name: &str) -> Option<Span<'a>> {
        Some(source.span(self.extent(name)?.bytes.clone()))
    }

    pub fn build_id(&self, source: &Source) -> Option<String> {
        let mut note = self.section(source, ".note.gnu.build-id")?;
        let header: NoteHeader64<LE> = note.read_struct()?;
        let name_len = (header.n_namesz.get(LE)).checked_next_multiple_of(4)?;
        let mut buffer = [0; MAX_BUILD_ID_BYTES];
        let id = buffer.get_mut(..header.n_descsz.get(LE) as usize)?;
        note.at(name_len)?.read_slice(id).ok()?;
        let mut text = String::new();
        for byte in id {
            write!(text, "{byte:02x}").ok()?;
        }
        Some(text)
    }
}

fn sections(file: Span, header: &FileHeader64<LE>) -> Option<Vec<(&'static str, Extent)>> {
    let table = file.at(header.e_shoff.get(LE))?;
    let section = |index: u16| {
        let offset = usize::from(index) * size_of::<SectionHeader64<LE>>();
        table.at(offset)?.read_struct::<SectionHeader64<LE>>()
    };
    let names = file.at(section(header.e_shstrndx.get(LE))?.sh_offset.get(LE))?;
    let mut sections = Vec::new();
    for index in 0..header.e_shnum.get(LE).min(MAX_SECTIONS) {
        let section = section(index)?;
        let name = names.at(section.sh_name.get(LE))?.string()?;
        // Go's table has this prefix in a position-independent executable.
        let name = name.trim_start_matches(".data.rel.ro");
        let is_readable = section.sh_type.get(LE) != elf::SHT_NOBITS
            && section.sh_flags.get(LE) & u64::from(elf::SHF_COMPRESSED) == 0;
        if let Some(known) = SECTIONS.iter().find(|known| **known == name)
            && is_readable
            && sections.iter().all(|(seen, _)| seen != known)
        {
            let (offset, size) = (section.sh_offset.get(LE), section.sh_size.get(LE));
            sections.push((*known, Extent::new(section.sh_addr.get(LE), offset, size)?));
        }
    }
    Some(sections)
}
