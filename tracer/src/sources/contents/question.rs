//! One reading of a process, in the inspector.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::go::Go;
use super::heap::Heap;
use super::hotspot::Jvm;
use super::native;
use super::process::{Space, Target};
use super::python::Python;
use super::tally::Tally;
use super::v8::V8;
use crate::event::{Contents, HeapRuntime, Item, ItemKind, Lost};
use crate::format::frame_text;
use crate::host;
use crate::inspector::{Question, Reply};

/// A census takes a tenth of a second, unless the machine is starved or emulated.
const TIME_FOR_TYPES: Duration = Duration::from_secs(6);
const TIME_FOR_HOLDERS: Duration = Duration::from_secs(10);
const MAX_ITEMS: usize = 20;
const MAX_FRAMES: usize = 6;
const MAX_HOLDERS: usize = 3;
/// The items end where their JSON would take about this much.
const MAX_JSON_BYTES: usize = 6 << 10;
/// A smaller part of the process than this is within the noise of the samples.
const LEAST_PART: u64 = 200;

/// The handle that comes with it, if any, is the process's /proc/PID/mem.
#[derive(Serialize, Deserialize)]
pub struct ReadContents(pub u32);

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub contents: Contents,
    pub anon_bytes: u64,
    /// What is in use of a heap that has a limit of its own.
    pub heap_bytes: Option<u64>,
    /// Or else a second answer will add what holds the memory, which takes longer to find.
    pub is_whole: bool,
    /// The inspector's CPU time since the answer before.
    pub cost: Duration,
}

impl Question for ReadContents {
    type Answer = Answer;

    const TIME_LIMIT: Duration = Duration::from_secs(20);
    const IS_LONG: bool = true;
    const LOSS: Lost = Lost::Contents;

    fn answer(self, reply: &mut Reply<Answer>) -> Option<()> {
        let mut cpu_time = host::thread_cpu_time();
        let target = Target::open(self.0, reply.handle.take())?;
        read(&target, |contents, heap_bytes, is_whole| {
            let before = std::mem::replace(&mut cpu_time, host::thread_cpu_time());
            reply.send(&Answer {
                contents,
                anon_bytes: target.anon_bytes,
                heap_bytes,
                is_whole,
                cost: cpu_time.saturating_sub(before),
            })
        })
    }
}

/// Gives `send` the contents, `Answer::heap_bytes`, and whether they are whole.
pub fn read(
    target: &Target,
    mut send: impl FnMut(Contents, Option<u64>, bool) -> Option<()>,
) -> Option<()> {
    let memory = &target.memory;
    memory.allow(TIME_FOR_TYPES);
    let mut heap = find_heap(target);
    let mut rest = Space::resident(memory, &target.regions.writable, target.anon_bytes);
    let mut tally = Tally::default();
    if let Some(heap) = &mut heap {
        heap.count(&mut rest, &mut tally);
    }
    native::count(target, &rest, heap.as_deref(), &mut tally);

    let runtime = heap.as_ref().map(|heap| heap.runtime());
    let used = heap.as_ref().and_then(|heap| heap.used_bytes());
    send(
        contents(target, runtime.clone(), &tally)?,
        used,
        heap.is_none(),
    )?;
    memory.allow(TIME_FOR_HOLDERS);
    heap?.look_closer(&mut tally);
    send(contents(target, runtime, &tally)?, used, true)
}

fn find_heap<'a>(target: &'a Target) -> Option<Box<dyn Heap + 'a>> {
    fn boxed<'a>(heap: impl Heap + 'a) -> Box<dyn Heap + 'a> {
        Box::new(heap)
    }
    (Jvm::find(target).map(boxed))
        .or_else(|| Python::find(target).map(boxed))
        .or_else(|| V8::find(target).map(boxed))
        .or_else(|| Go::find(target).map(boxed))
}

/// `None` if the reading can't be trusted.
fn contents(target: &Target, runtime: Option<HeapRuntime>, tally: &Tally) -> Option<Contents> {
    let items = tally.items();
    let parts = items.iter().filter(|item| item.kind != ItemKind::Variable);
    let mut contents = Contents {
        pid: Some(target.pid),
        runtime,
        // The parts are more where a heap is shared memory, and less where time ran out.
        sampled_bytes: (parts.fold(0, |sum, item| item.bytes.saturating_add(sum)))
            .max(target.anon_bytes),
        items,
        ..Contents::default()
    };
    fit(&mut contents);
    (target.is_intact() && !contents.items.is_empty()).then_some(contents)
}

/// A workload chooses every name. The agent does this again, since it does not trust the inspector.
pub fn fit(contents: &mut Contents) {
    let (whole, mut json_bytes) = (contents.sampled_bytes, 0);
    contents.items.truncate(MAX_ITEMS);
    contents.items.retain_mut(|item| {
        item.bytes = item.bytes.min(whole);
        json_bytes += fit_item(item);
        json_bytes <= MAX_JSON_BYTES && item.bytes > whole / LEAST_PART
    });
    contents.items.shrink_to_fit();
}

/// Returns the size of its JSON.
fn fit_item(item: &mut Item) -> usize {
    item.frames.truncate(MAX_FRAMES);
    item.frames.iter_mut().for_each(frame_text::fit);
    item.held_by.truncate(MAX_HOLDERS);
    let names = (item.name.iter_mut().chain(&mut item.type_name)).chain(&mut item.held_by);
    names.for_each(|name| *name = frame_text::fitted(name).into());
    serde_json::to_vec(item).map_or(MAX_JSON_BYTES, |json| json.len())
}
