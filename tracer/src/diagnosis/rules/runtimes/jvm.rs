//! The JVM's direct buffers, which lie outside its heap and have a cap of their own.

use super::heap::RuntimeHeap;
use crate::diagnosis::facts::Facts;
use crate::diagnosis::finding::{Finding, ONE_HEAP, Premise, Strength};
use crate::diagnosis::remedy::Remedy;
use crate::event::Setting;
use crate::format::{MIB, Size};
use crate::incident::JVM;

const FLAG: &str = "-XX:MaxDirectMemorySize=";
const SMALLEST_CAP: u64 = 8 * MIB;

pub fn direct_buffers(facts: &Facts) -> Option<Finding> {
    let heap = RuntimeHeap::of(facts).filter(|heap| *heap.runtime == JVM)?;
    let cap = heap
        .cap()
        .filter(|cap| cap.option.is_some() && heap.fits(cap))?;
    let (outside, finding) = (
        heap.unusual_rest(&cap)?,
        Finding::new(Premise::If(ONE_HEAP)),
    );
    // Unless told otherwise, direct buffers may take as much again as the heap.
    let direct_cap = heap.size_of(&[FLAG]).unwrap_or(cap.bytes);
    if direct_cap <= outside / 2 {
        let suspects = match heap.size_of(&["-XX:MaxMetaspaceSize="]) {
            Some(bytes) if bytes < outside / 4 => "threads or native code",
            _ => "metaspace, threads or native code",
        };
        let size = Size(direct_cap);
        let text = format!("Direct buffers can take only {size}, so most of that was {suspects}.");
        return Some(finding.observe("direct_memory", text));
    }
    let spare = heap
        .holder
        .room
        .checked_sub(cap.bytes + heap.setting.overhead.1 * MIB)?;
    let bytes =
        Some(spare / 4 * 3 / MIB * MIB).filter(|it| (SMALLEST_CAP..direct_cap).contains(it))?;
    let why = format!(
        "Direct buffers may now take {}, and are only freed by a collection. At the cap the JVM \
         collects them, or throws an error that names the code.",
        Size(direct_cap)
    );
    let remedy = Remedy::Set(vec![Setting::new(FLAG, heap.setting.notation.write(bytes))]);
    Some(finding.propose(Strength::Usual, "direct_memory", remedy, why))
}
