//! HotSpot's description of itself: the tables that it exports for debuggers, and its flags.

use std::collections::HashMap;

use crate::sources::contents::process::{Memory, Symbols};

const MAX_ENTRIES: u64 = 4096;
const MAX_OFFSET: u64 = 1 << 16;

/// The offset of each field, the address of each static one, and the value of each constant. All are by
/// names such as `Klass::_name`, and the size of a type is by the type's name.
pub struct VmStructs {
    values: HashMap<String, u64>,
    /// The address of each flag's value.
    flags: HashMap<String, u64>,
}

impl VmStructs {
    pub fn read(memory: &Memory, symbols: &Symbols) -> Option<Self> {
        let exported = |name: &str| memory.size(symbols.get(&format!("gHotSpotVM{name}"))?.start);
        let offset = |name: &str| exported(name).filter(|&offset| offset < MAX_OFFSET);
        let name_at = |address| memory.c_name(memory.pointer(address)?);
        // Each table ends with an entry that has no name.
        let entries = |table: &str, name: &str| {
            let (start, stride) = (
                exported(&format!("{table}s"))?,
                offset(&format!("{table}EntryArrayStride"))?,
            );
            let name = offset(&format!("{table}Entry{name}Offset"))?;
            let entries = (0..MAX_ENTRIES).map(move |index| start + index * stride);
            Some(entries.map_while(move |entry| Some((name_at(entry + name)?, entry))))
        };

        let mut values = HashMap::new();
        let [field, is_static, in_type, address] = ["FieldName", "IsStatic", "Offset", "Address"]
            .map(|part| offset(&format!("StructEntry{part}Offset")));
        for (owner, entry) in entries("Struct", "TypeName")? {
            let value = match memory.unsigned(entry + is_static?)? {
                0 => memory.word(entry + in_type?).filter(|&it| it < MAX_OFFSET),
                _ => memory.pointer(entry + address?),
            };
            let name = name_at(entry + field?).map(|field| format!("{owner}::{field}"));
            values.extend(name.zip(value));
        }
        let (size, value) = (
            offset("TypeEntrySizeOffset")?,
            offset("IntConstantEntryValueOffset")?,
        );
        let small = |address| memory.unsigned(address).filter(|&it| it < MAX_OFFSET);
        let sizes = entries("Type", "TypeName")?.map(|(name, entry)| (name, entry + size));
        let constants = entries("IntConstant", "Name")?.map(|(name, entry)| (name, entry + value));
        values.extend((sizes.chain(constants)).filter_map(|(name, at)| Some((name, small(at)?))));

        let mut structs = Self {
            values,
            flags: HashMap::new(),
        };
        let of_flag =
            |part: &str| structs.first(&[&format!("JVMFlag{part}"), &format!("Flag{part}")]);
        let (start, count) = (
            memory.pointer(of_flag("::flags")?)?,
            memory.size(of_flag("::numFlags")?)?,
        );
        let (stride, name, value) = (of_flag("")?, of_flag("::_name")?, of_flag("::_addr")?);
        let flags = (0..count.min(MAX_ENTRIES)).map(|index| start + index * stride);
        structs.flags = (flags
            .filter_map(|flag| name_at(flag + name).zip(memory.pointer(flag + value))))
        .collect();
        Some(structs)
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.values.get(name).copied()
    }

    /// For what has moved, or was renamed, between versions.
    pub fn first(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|name| self.get(name))
    }

    /// The address of a flag's value.
    pub fn flag(&self, name: &str) -> Option<u64> {
        self.flags.get(name).copied()
    }

    /// `None` if this version has no such flag.
    pub fn is_on(&self, memory: &Memory, name: &str) -> Option<bool> {
        Some(memory.byte(self.flag(name)?)? != 0)
    }
}
