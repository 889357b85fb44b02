//! The offsets and the numbers of types that V8 exports for debuggers, as `v8dbg_` symbols.

use std::ops::RangeInclusive;

use crate::sources::contents::process::{Memory, Symbols};

/// What this reader takes for granted. A build that compresses its pointers fails the first.
const ASSUMED: [(&str, u64); 7] = [
    ("TaggedSize", 8),
    ("FirstNonstringType", FIRST_NON_STRING as u64),
    ("class_Map__instance_size_in_words__", MAP_WORDS),
    ("class_Map__instance_type__", MAP_TYPE),
    ("class_String__length__", STRING_LEN),
    ("class_SeqOneByteString__chars__", HEADER_BYTES),
    ("class_FixedArray__data__", HEADER_BYTES),
];
pub const FIRST_NON_STRING: u16 = 128;
pub const MAP_WORDS: u64 = 8;
pub const MAP_TYPE: u64 = 12;
pub const STRING_LEN: u64 = 12;
/// Of a string or an array.
pub const HEADER_BYTES: u64 = 16;

pub struct Constants {
    pub map: u16,
    pub number: u16,
    pub elements: u16,
    pub numbers: u16,
    pub bytes: u16,
    pub properties: u16,
    pub scope: u16,
    pub array_buffer: u16,
    /// Every type from here on is of objects that a program sees.
    pub first_object: u16,
    /// Two that V8 no longer exports. They follow the type of feedback vectors.
    pub free: RangeInclusive<u16>,
    pub contexts: RangeInclusive<u16>,
    pub map_constructor: u64,
    pub function_shared: u64,
    pub shared_name: u64,
    pub scope_local_count: u64,
    pub scope_locals: u64,
    pub buffer_data: u64,
    pub buffer_len: u64,
}

impl Constants {
    pub fn read(memory: &Memory, symbols: &Symbols) -> Option<Self> {
        // The name of a field ends with its type, which changes between versions.
        let value = |name: &str| {
            let prefix = format!("v8dbg_{name}");
            let (found, addresses) = symbols.range(prefix.clone()..).next()?;
            let value = memory
                .read::<i32>(addresses.start)
                .filter(|_| found.starts_with(&prefix));
            u16::try_from(value?).ok()
        };
        let offset = |name: &str| value(name).map(u64::from);
        let field = |name: &str| offset(&format!("class_{name}__"));
        let type_of = |name: &str| value(&format!("type_{name}__"));
        let scope_word = |name: &str| Some(8 + 8 * offset(&format!("scopeinfo_idx_{name}"))?);
        if ASSUMED
            .iter()
            .any(|&(name, assumed)| offset(name) != Some(assumed))
        {
            return None;
        }
        let feedback = type_of("FeedbackVector")?;
        Some(Self {
            map: type_of("Map")?,
            number: type_of("HeapNumber")?,
            elements: type_of("FixedArray")?,
            numbers: type_of("FixedDoubleArray")?,
            bytes: type_of("ByteArray")?,
            properties: type_of("PropertyArray")?,
            scope: type_of("ScopeInfo")?,
            array_buffer: type_of("JSArrayBuffer")?,
            first_object: type_of("JSProxy")?,
            free: feedback.checked_add(1)?..=feedback.checked_add(2)?,
            contexts: value("FirstContextType")?..=value("LastContextType")?,
            map_constructor: field("Map__constructor_or_back_pointer")?,
            function_shared: field("JSFunction__shared")?,
            shared_name: field("SharedFunctionInfo__name_or_scope_info")?,
            scope_local_count: scope_word("ncontextlocals")?,
            scope_locals: scope_word("first_vars")?,
            buffer_data: field("JSArrayBuffer__backing_store")?,
            buffer_len: field("JSArrayBuffer__byte_length")?,
        })
    }
}
