//! The versions of CPython whose frames can be read, and where each keeps things.

use oomwhy_stacks_common::{ABSENT, PythonLayout};
use serde::{Deserialize, Serialize};

use crate::host::IS_ARM64;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub minor: u8,
    pub is_free_threaded: bool,
}

impl Version {
    /// From `python3.12`, `python3.13t` or `libpython3.12.so.1.0`.
    pub fn from_file_name(name: &str) -> Option<Self> {
        let rest = name.trim_start_matches("lib").strip_prefix("python3.")?;
        let rest = rest.split(".so").next()?;
        let minor = rest.strip_suffix('t').unwrap_or(rest).parse().ok()?;
        Some(Self {
            minor,
            is_free_threaded: rest.ends_with('t'),
        })
    }

    /// From `_json.cpython-310-x86_64-linux-gnu.so`.
    pub fn from_module_name(name: &str) -> Option<Self> {
        let minor = name.split_once(".cpython-3")?.1.split('-').next()?;
        Self::from_file_name(&format!("python3.{minor}"))
    }

    /// From `PY_VERSION_HEX`.
    pub fn from_number(number: u64) -> Option<Self> {
        let [_, _, minor, major, ..] = number.to_le_bytes();
        (major == 3).then_some(Self {
            minor,
            is_free_threaded: false,
        })
    }

    /// From the start of the section `.PyRuntime`, which has this from 3.13 on.
    pub fn from_runtime([cookie, number, is_free_threaded]: [u64; 3]) -> Option<Self> {
        Some(Self {
            is_free_threaded: is_free_threaded != 0,
            ..Self::from_number(number).filter(|_| cookie.to_le_bytes() == *b"xdebugpy")?
        })
    }

    pub fn layout(self) -> Option<PythonLayout> {
        let layout = match (self.minor, self.is_free_threaded) {
            (8 | 9, false) => V3_8,
            (10, false) => V3_10,
            (11, false) => V3_11,
            (12, false) => V3_12,
            (13, false) => V3_13,
            (14, false) => V3_14,
            (15, false) => V3_15,
            (13, true) => V3_13_FREE_THREADED,
            (14, true) => V3_14_FREE_THREADED,
            _ => return None,
        };
        Some(PythonLayout {
            minor: self.minor.into(),
            ..layout
        })
    }

    /// On x86-64, musl's struct for a thread points to the values of its keys. Where it has that
    /// pointer on arm64 has not been tried.
    pub fn layout_on_musl(self) -> Option<PythonLayout> {
        let layout = self.layout().filter(|_| !IS_ARM64)?;
        let has_a_key = layout.search_start == V3_8.search_start;
        Some(if has_a_key {
            PythonLayout {
                search_start: 128,
                search_stride: 8,
                is_search_indirect: 1,
                ..layout
            }
        } else {
            layout
        })
    }
}

const V3_8: PythonLayout = PythonLayout {
    // The values of glibc's first thread-specific keys, in its struct for the thread. On x86-64 that
    // starts at the thread pointer. On arm64 it ends there, and its size depends on glibc's version.
    search_start: if IS_ARM64 { -1792 } else { 0x318 },
    search_stride: if IS_ARM64 { 8 } else { 16 },
    is_search_indirect: 0,
    max_thread_distance: if IS_ARM64 { 4096 } else { 0 },
    state_thread_id: 176,
    state_frame: 24,
    cframe_frame: ABSENT,
    frame_previous: 24,
    frame_code: 32,
    frame_instruction: 104,
    frame_owner: ABSENT,
    frame_copy_index: ABSENT,
    code_copies: ABSENT,
    code_name: 112,
    code_file: 104,
    code_first_line: 40,
    code_line_table: 120,
    code_bytecode: ABSENT,
    object_header: 16,
    str_kind_bit: 2,
    str_ascii_text: 48,
    str_wide_text: 72,
    minor: 8,
};

const V3_10: PythonLayout = PythonLayout {
    frame_instruction: 96,
    ..V3_8
};

/// From here on the name is `co_qualname`, which has a method's class.
const V3_11: PythonLayout = PythonLayout {
    state_thread_id: 152,
    state_frame: 56,
    cframe_frame: 8,
    frame_previous: 48,
    frame_instruction: 56,
    frame_owner: 69,
    code_name: 128,
    code_file: 112,
    code_first_line: 72,
    code_line_table: 136,
    code_bytecode: 184,
    ..V3_10
};

const V3_12: PythonLayout = PythonLayout {
    state_thread_id: 136,
    cframe_frame: 0,
    frame_previous: 8,
    frame_code: 0,
    frame_owner: 70,
    code_first_line: 68,
    code_bytecode: 192,
    str_ascii_text: 40,
    str_wide_text: 56,
    ..V3_11
};

const V3_13: PythonLayout = PythonLayout {
    state_thread_id: 152,
    state_frame: 72,
    cframe_frame: ABSENT,
    code_bytecode: 200,
    ..V3_12
};

const V3_14: PythonLayout = PythonLayout {
    frame_owner: 74,
    code_bytecode: 208,
    ..V3_13
};

const V3_15: PythonLayout = PythonLayout {
    // The state is a plain thread-local variable, and those lie on the other side.
    search_start: if IS_ARM64 { 16 } else { -8 },
    search_stride: if IS_ARM64 { 8 } else { -8 },
    state_thread_id: 176,
    ..V3_14
};

const V3_13_FREE_THREADED: PythonLayout = PythonLayout {
    code_name: 144,
    code_file: 128,
    code_first_line: 84,
    code_line_table: 152,
    code_bytecode: 216,
    object_header: 32,
    str_ascii_text: 56,
    str_wide_text: 72,
    ..V3_13
};

const V3_14_FREE_THREADED: PythonLayout = PythonLayout {
    frame_owner: 78,
    frame_copy_index: 72,
    code_copies: 224,
    code_bytecode: 232,
    str_kind_bit: 8,
    ..V3_13_FREE_THREADED
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_version_has_a_layout() {
        let layout = |name| Version::from_file_name(name)?.layout();
        assert_eq!(layout("libpython3.9.so.1.0").unwrap().minor, 9);
        assert_eq!(layout("python3.13t").unwrap().object_header, 32);
        for name in [
            "python3",
            "python3.7m",
            "python3.12d",
            "python3.16",
            "python2.7",
        ] {
            assert_eq!(layout(name), None, "{name}");
        }
    }
}
