//! An allocation that failed, as each language reports it.
//!
//! A cgroup's limit kills and does not refuse, so these have other causes.

use crate::event::WarningKind;
use crate::format::{GIB, Size};
use crate::sources::messages::message::{Message, Reader};
use crate::sources::messages::text::{Hit, Text, pattern};

pub const WITH_SIZE: Reader = Reader {
    anchors: &[
        "oryError",
        "t allocate",
        "y allocation",
        "of memory",
        "h space for",
    ],
    read: with_size,
};
pub const WITHOUT_SIZE: Reader = Reader {
    anchors: &["oryError", "bad_alloc", "t allocate", "of memory"],
    read: without_size,
};

/// From this size on, the request itself is the first suspect.
const LARGE: u64 = 8 * GIB;

/// NumPy, Rust, Go, the JVM, R, PyTorch, GCC and PostgreSQL.
fn with_size(text: Text) -> Vec<Message> {
    let forms = [
        pattern!(
            r"MemoryError: Unable to allocate (?<size>[\d.]+ \w+) for an array"
            r"(?: with shape (?<shape>\([\d,\s]+\)))?"
        ),
        pattern!(r"memory allocation of (?<size>\d+) bytes failed"),
        pattern!(r"out of memory: cannot allocate (?<size>\d+)-byte block \((?<used>\d+) in use"),
        pattern!(r"Native memory allocation \(\w+\) failed to (?:map|allocate) (?<size>\d+) bytes"),
        pattern!(r"Could not reserve enough space for (?<size>\d+KB) (?<heap>object heap)"),
        pattern!(r"cannot allocate vector of size (?<size>[\d.]+ [KMGT]b)"),
        pattern!(r"DefaultCPUAllocator: can't allocate memory: you tried to allocate (?<size>\d+)"),
        pattern!(r"out of memory allocating (?<size>\d+) bytes after a total"),
        pattern!(r"out of memory [^\n]*DETAIL: Failed on request of size (?<size>\d+)"),
    ];
    let hits = forms.into_iter().flat_map(|pattern| text.all(pattern));
    hits.map(|hit| refusal(&hit)).collect()
}

/// Python, C++, Go, Perl, Ruby, and whatever prints the text of ENOMEM.
fn without_size(text: Text) -> Vec<Message> {
    let errors = text.all(pattern!(
        r"^MemoryError\b|\sMemoryError(?:[[:blank:]]*$|:[[:blank:]]\S)|failed to allocate memory \(NoMemoryError"
        r"|(?:instance of '|what\(\): |[Ee]rror: |[Ee]xception: )std::bad_alloc"
        r"|(?:: |\] )[Cc]annot allocate memory[[:blank:]]*(?:$|[:.\x22(])"
        r"|fatal error: (?:runtime: )?out of memory|^Out of memory(?:!| in perl)|LLVM ERROR: out of memory"
    ));
    // The loader says this of thread-local storage, and libraries for GPUs of the card's memory.
    let is_other = |hit: &Hit| {
        let line = hit.line();
        ["static TLS", "CUDA", "cuda"]
            .iter()
            .any(|word| line.contains(word))
    };
    let errors = errors.filter(|hit| !is_other(hit));
    errors.map(|hit| refusal(&hit)).collect()
}

fn refusal(hit: &Hit) -> Message {
    let (size, used) = (hit.size("size"), hit.size("used"));
    let request = size.map_or("An allocation".into(), |bytes| {
        format!("One allocation of {}", Size(bytes))
    });
    let in_use = used.map(|bytes| format!(", with {} in use", Size(bytes)));
    let summary = format!(
        "{request} was refused{}. Nothing was killed: the program got an error.",
        in_use.unwrap_or_default()
    );
    let mut message = Message::warning(WarningKind::AllocationRefused, hit, summary);
    if hit.has("heap") {
        message = message.advise(
            "lower_heap",
            "The JVM reserves its whole heap as it starts. Lower -Xmx, or raise the limit that \
             refused it.",
        );
    } else if size >= Some(LARGE) {
        let shape = (hit.get("shape")).map(|shape| format!(", of shape {shape},"));
        let advice = format!(
            "Check that one block of that size{} is what you meant. If it is, keep it sparse, use \
             a smaller type, or work on it in pieces.",
            shape.unwrap_or_default()
        );
        message = message.advise("check_shape", advice);
    }
    if used.is_some_and(|bytes| (3 * GIB / 2..4 * GIB).contains(&bytes)) {
        message = message.advise(
            "address_space",
            "A 32-bit program runs out of addresses at about that size. If this is one, build it \
             for 64 bits.",
        );
    }
    message.check(
        "Linux refuses memory at a limit on address space (ulimit -v or -d, which some schedulers \
         set), when vm.overcommit_memory is 2, or when one request exceeds RAM and swap together. \
         See which, where the program runs.",
        "ulimit -v; ulimit -d; cat /proc/sys/vm/overcommit_memory; free -h".to_owned(),
    )
}
