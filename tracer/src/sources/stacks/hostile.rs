//! What must hold for any executable and any memory. The property tests call it, and so does
//! `cargo xtask fuzz executable`.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use oomwhy_stacks_common::{MAX_NATIVE_FRAMES, MAX_PYTHON_FRAMES, Sample};
use rustix::fs::{MemfdFlags, memfd_create};

use super::python;
use super::unwind::{Registers, unwind};
use crate::event::Frame;
use crate::executable::{ElfFile, look_up, rule_at};

/// Where a small program has its code, as a shared object and as Go's linker lays it out.
const CODE: [u64; 2] = [0x1000, 0x40_1000];

/// Reads `bytes` as an executable, as the stack of that executable, and as Python's frames.
/// Returns the native frames.
pub fn executable(bytes: &[u8]) -> Vec<Frame> {
    python_memory(bytes);
    let mut file = File::from(memfd_create("executable", MemfdFlags::CLOEXEC).expect("a memfd"));
    file.write_all(bytes).expect("room for the input");
    let Some(file) = ElfFile::new(file) else {
        return Vec::new();
    };
    let spread = |start| (0..24).map(move |step| start + 24 * step);
    let addresses: Vec<_> = CODE.into_iter().flat_map(spread).collect();
    for &address in addresses.iter().step_by(4) {
        let registers = Registers {
            addresses: &[address, 0, u64::MAX],
            stack_pointer: 0x7000,
            frame_pointer: 0x7040,
            link_register: Some(address),
            stack: bytes,
        };
        // Every return address leads back into the code, as in a forged chain.
        let locate = |word| Some(((), rule_at(&file, address + (word ^ address) % 0x200)));
        assert!(unwind(&registers, locate).calls.len() <= MAX_NATIVE_FRAMES);
    }
    let names: Vec<_> = look_up(&file, "/program", &addresses, true, Duration::MAX).collect();
    assert!(names.iter().map(|(address, _)| address).eq(&addresses));
    names.into_iter().flat_map(|(_, frames)| frames).collect()
}

fn python_memory(bytes: &[u8]) {
    if let Some((head, tail)) = bytes.split_at_checked(size_of::<Sample>()) {
        let (frames, _) = python::frames(&bytemuck::pod_read_unaligned(head), tail);
        assert!(frames.len() <= MAX_PYTHON_FRAMES);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;
    use std::sync::LazyLock;

    use bytemuck::Zeroable;
    use oomwhy_stacks_common::{PythonFrame, PythonText};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const SOURCE: &str = "volatile long sum;
static inline __attribute__((always_inline)) void add(int n) {
    sum += n; sum += n; sum += n; sum += n; sum += n; sum += n;
}
void outer(int n) {
    add(n);
}";

    /// From the C compiler that Rust links with.
    static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("sum.c"), SOURCE).unwrap();
        let flags = "-O1 -g -shared -fPIC -nostdlib -Wl,-z,separate-code -o sum sum.c";
        let mut cc = Command::new("cc");
        let status = cc.args(flags.split(' ')).current_dir(&folder).status();
        assert!(status.unwrap().success());
        fs::read(folder.path().join("sum")).unwrap()
    });

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn an_inlined_call_has_its_own_frame_and_line() {
        let frames = executable(&LIBRARY);
        let names: Vec<_> = frames.iter().map(crate::format::frame_name).collect();
        let expected = ["add (sum.c:3)", "outer (sum.c:6)"];
        assert!(names.windows(2).any(|pair| pair == expected), "{names:?}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_damaged_executable_is_no_panic(
            changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..12),
            cut in prop::option::weighted(0.1, any::<prop::sample::Index>()),
        ) {
            let mut bytes = LIBRARY.clone();
            // Most of a small file is padding.
            let used: Vec<_> = (0..bytes.len()).filter(|&index| bytes[index] != 0).collect();
            for (index, value) in changes {
                bytes[*index.get(&used)] = value;
            }
            bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
            executable(&bytes);
        }

        #[test]
        fn forged_python_frames_stay_within_what_was_sent(
            minor in 8..16u32,
            (instruction, first_line) in any::<(i32, i32)>(),
            (len, width, line_table_len) in (0..40u16, 0..6u16, 0..60u32),
            tail in prop::collection::vec(any::<u8>(), 0..400),
        ) {
            let text = PythonText { len, width };
            let frame = PythonFrame { instruction, first_line, name: text, file: text, line_table_len };
            let sample = Sample {
                python_minor: minor,
                frame_count: u32::MAX,
                python: [frame; _],
                ..Sample::zeroed()
            };
            let (frames, is_whole) = python::frames(&sample, &tail);
            prop_assert!(!is_whole && 2 * frames.len() * usize::from(len) <= tail.len());
        }
    }
}
