//! Loads the probes, attaches what this kernel allows, and reads the ring buffer.

pub mod assembly;
mod hooks;
mod layout;
mod obstacle;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use aya::maps::{HashMap, MapData, PerCpuArray, RingBuf};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use oomwhy_common::{CounterAddresses, Dropped};
use parking_lot::Mutex;

use self::assembly::gaps::{FACTS, Gaps};
use self::hooks::{Attacher, DETAILS, Feature, KILLS, all_hook_names};
use self::layout::Layout;
pub use self::obstacle::Obstacle;
use crate::event::{Lost, Step};
use crate::format::MIB;
use crate::incident::LastWordsWanted;

/// Built by `cargo xtask probes`.
static OBJECT: &[u8] = aya::include_bytes_aligned!("probes.bpf.o");

/// The flight recorder looks at a cgroup each time that its usage passes a multiple of this.
const RECORDER_STRIDE: u64 = MIB;
/// How many victims the probes remember, counted once for each set that has them.
const SET_MEMBERS: u32 = 9216;
/// Each CPU takes this many free entries of an LRU map, and evicts live ones if there are none.
const HOARDED_BY_EACH_CPU: u32 = 128;

/// How to hook kernel functions.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Attach {
    /// fentry where the kernel has it, or else kprobes
    #[default]
    Auto,
    Fentry,
    Kprobe,
}

pub struct Probes {
    /// Dropping it detaches the probes.
    _ebpf: Ebpf,
    ring: RingBuf<MapData>,
    dropped: PerCpuArray<MapData, u64>,
    dropped_so_far: [u64; Dropped::COUNT as usize],
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    pub step: Step,
    /// Each feature, and why it is off if it is.
    pub features: Vec<(&'static Feature, Result<(), Obstacle>)>,
    /// What kills are reported without on this kernel, and why.
    pub unknown_facts: Vec<(&'static str, Obstacle)>,
    pub gaps: Gaps,
    pub last_words: Arc<dyn LastWordsWanted>,
}

struct HeapsMap(Mutex<HashMap<MapData, u32, CounterAddresses>>);

impl LastWordsWanted for HeapsMap {
    fn add(&self, pid: u32, addresses: CounterAddresses) -> bool {
        self.0.lock().insert(pid, addresses, 0).is_ok()
    }

    fn remove(&self, pid: u32) {
        // The probes remove a process that has ended.
        let _ = self.0.lock().remove(&pid);
    }
}

impl Probes {
    pub fn attach(how: Attach) -> Result<Self, Obstacle> {
        let probes = crate::host::with_memlock_raised(|| Self::load_and_attach(how));
        crate::host::release_free_memory();
        probes
    }

    fn load_and_attach(how: Attach) -> Result<Self, Obstacle> {
        Obstacle::check_privileges()?;
        let (mut ebpf, layout) = load()?;
        let mut attacher = Attacher {
            ebpf: &mut ebpf,
            layout: &layout,
            btf: None,
        };

        let mut try_step = |step: Step| attacher.attach(&KILLS, &step).map(|()| step);
        let step = match how {
            Attach::Auto => try_step(Step::Fentry).or_else(|_| try_step(Step::Kprobe)),
            Attach::Fentry => try_step(Step::Fentry),
            Attach::Kprobe => try_step(Step::Kprobe),
        }?;
        let mut features = vec![(&KILLS, Ok(()))];
        features.extend(
            DETAILS
                .iter()
                .map(|feature| (feature, attacher.attach(feature, &step))),
        );

        let unknown_facts = FACTS
            .iter()
            .filter_map(|fact| Some((fact.name, layout.require(fact.fields).err()?)));

        Ok(Self {
            unknown_facts: unknown_facts.collect(),
            gaps: layout.gaps(),
            ring: take_map(&mut ebpf, "RING")?,
            dropped: take_map(&mut ebpf, "DROPPED")?,
            last_words: Arc::new(HeapsMap(
                take_map::<HashMap<_, _, _>>(&mut ebpf, "HEAPS")?.into(),
            )),
            dropped_so_far: [0; _],
            logger: is_verbose()
                .then(|| EbpfLogger::init(&mut ebpf).ok())
                .flatten(),
            _ebpf: ebpf,
            step,
            features,
        })
    }

    /// The kernel functions and tracepoints that have a probe.
    pub fn hooks(&self) -> Vec<String> {
        let working = self.features.iter().filter(|(_, state)| state.is_ok());
        working
            .flat_map(|(feature, _)| feature.hook_names())
            .map(Into::into)
            .collect()
    }

    /// Passes the next record to `read`, if there is one. Never waits.
    pub fn next<T>(&mut self, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        self.ring.next().map(|record| read(&record))
    }

    /// What has found no room in the ring since the last call.
    pub fn take_losses(&mut self) -> [(Lost, u64); Dropped::COUNT as usize] {
        [
            (Dropped::Kills, Lost::Kills),
            (Dropped::Victims, Lost::Victims),
            (Dropped::Details, Lost::Details),
            (Dropped::Signals, Lost::Signals),
            (Dropped::Exits, Lost::Summaries),
        ]
        .map(|(index, what)| {
            let before = self.dropped_so_far[index as usize];
            let per_cpu = self.dropped.get(&(index as u32), 0);
            let total = per_cpu.map_or(before, |counts| counts.iter().sum());
            self.dropped_so_far[index as usize] = total;
            (what, total.saturating_sub(before))
        })
    }
}

impl AsFd for Probes {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring.as_fd()
    }
}

fn is_verbose() -> bool {
    log::log_enabled!(log::Level::Debug)
}

fn load() -> Result<(Ebpf, Layout), Obstacle> {
    // A new loader always parses the kernel's BTF, which is the agent's peak. It has no use for
    // it, so that is freed before anything else takes memory.
    let mut loader = EbpfLoader::new();
    loader.btf(None);
    crate::host::release_free_memory();
    let layout = Layout::of_running_kernel(&all_hook_names())?;
    crate::host::release_free_memory();

    // At level 0 the verifier removes the logging code.
    let log_level = if is_verbose() { u8::MAX } else { 0 };
    let stride_pages = RECORDER_STRIDE / crate::host::page_bytes();
    // Those that can be plugged in later count too.
    let cpus = aya::util::nr_cpus().map_or(0, |cpus| cpus.try_into().unwrap_or(0));
    let ebpf = loader
        .override_global("LAYOUT", layout.for_probes().as_slice(), true)
        .override_global("STRIDE_PAGES", &stride_pages, true)
        .override_global("PAGE_SHIFT", &crate::host::page_bytes().ilog2(), true)
        .map_max_entries("SETS", SET_MEMBERS + cpus * HOARDED_BY_EACH_CPU)
        .override_global(aya_log::LEVEL, &log_level, true)
        .load(OBJECT)
        .map_err(|error| Obstacle::from_aya("the probes' maps", &error))?;
    Ok((ebpf, layout))
}

fn take_map<M: TryFrom<aya::maps::Map>>(ebpf: &mut Ebpf, name: &str) -> Result<M, Obstacle> {
    let map = ebpf.take_map(name).and_then(|map| map.try_into().ok());
    map.ok_or(Obstacle::Rejected("the probes' maps"))
}
