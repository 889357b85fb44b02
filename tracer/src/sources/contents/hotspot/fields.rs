//! The fields that a class declares. Their format is in HotSpot's `oops/fieldInfo.hpp`.

use super::structs::VmStructs;
use crate::sources::contents::process::Memory;

const MAX_FIELDS: u64 = 256;
const ACC_STATIC: u64 = 8;
/// An array of metadata starts with its length.
const ARRAY_DATA: u64 = 4;

#[derive(Clone)]
pub struct Field {
    /// The address of its name's symbol.
    pub name: u64,
    pub offset: u64,
    pub is_static: bool,
    pub is_reference: bool,
}

enum Format {
    /// Up to Java 20: six numbers of 16 bits for each field.
    Table { table: u64, count: u64 },
    /// Numbers of varying length.
    Stream(u64),
}

pub struct FieldTables {
    format: Format,
    constants: u64,
    /// The entries of a constant pool follow this many bytes.
    pool_bytes: u64,
    symbol_length: u64,
    symbol_text: u64,
}

impl FieldTables {
    pub fn new(structs: &VmStructs) -> Option<Self> {
        Some(Self {
            format: match structs.get("InstanceKlass::_fieldinfo_stream") {
                Some(stream) => Format::Stream(stream),
                None => Format::Table {
                    table: structs.get("InstanceKlass::_fields")?,
                    count: structs.get("InstanceKlass::_java_fields_count")?,
                },
            },
            constants: structs.get("InstanceKlass::_constants")?,
            pool_bytes: structs.get("ConstantPool")?,
            symbol_length: structs.get("Symbol::_length")?,
            symbol_text: structs.get("Symbol::_body")?,
        })
    }

    /// Symbols are the names in class files. No string of the program's data is one.
    pub fn symbol(&self, memory: &Memory, symbol: u64) -> Option<String> {
        let len = memory.read::<u16>(symbol + self.symbol_length)?;
        memory.name(symbol + self.symbol_text, len.into())
    }

    pub fn read(&self, memory: &Memory, class: u64) -> Option<Vec<Field>> {
        let pool = memory.pointer(class + self.constants)? + self.pool_bytes;
        let field = |[name, signature, offset, access]: [u64; 4]| {
            let signature = memory.pointer(pool + 8 * signature)?;
            Some(Field {
                name: memory.pointer(pool + 8 * name)?,
                offset,
                is_static: access & ACC_STATIC != 0,
                is_reference: matches!(memory.byte(signature + self.symbol_text)?, b'L' | b'['),
            })
        };
        Some(match self.format {
            Format::Table { table, count } => {
                let start = memory.pointer(class + table)? + ARRAY_DATA;
                let count = u64::from(memory.read::<u16>(class + count)?).min(MAX_FIELDS);
                let rows =
                    (0..count).map_while(|index| memory.read::<[u16; 6]>(start + 12 * index));
                let rows = rows.map(|row| row.map(u64::from));
                rows.filter_map(|[access, name, signature, _, low, high]| {
                    field([name, signature, (high << 16 | low) >> 2, access])
                })
                .collect()
            }
            Format::Stream(stream) => {
                let mut address = memory.pointer(class + stream)? + ARRAY_DATA;
                let mut next = || unsigned5(memory, &mut address);
                let (count, _injected) = (next()?, next()?);
                let rows = (0..count.min(MAX_FIELDS)).map_while(|_| {
                    let (row, flags) = ([next()?, next()?, next()?, next()?], next()?);
                    // An initial value, a generic signature and a group of contended fields may follow.
                    (0..(flags & 0b10101).count_ones()).try_for_each(|_| next().map(drop))?;
                    Some(row)
                });
                rows.filter_map(field).collect()
            }
        })
    }
}

/// Each byte is one more than its digit, and one below 192 is the last.
fn unsigned5(memory: &Memory, address: &mut u64) -> Option<u64> {
    let mut value = 0;
    for index in 0..5 {
        let byte = memory.byte(*address)?;
        *address += 1;
        value += u64::from(byte.checked_sub(1)?) << (6 * index);
        if byte < 192 {
            break;
        }
    }
    Some(value)
}
