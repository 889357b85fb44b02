//! Loads the stack probes, and is the agent's side of their maps.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, bail, ensure};
use aya::maps::{Array, HashMap, MapData, RingBuf};
use aya::programs::{
    FEntry, Program, ProgramError, RawTracePoint, RawTracePointRunOptions, TestRun,
};
use aya::{Btf, Ebpf, EbpfLoader, Endianness, VerifierLogLevel};
use oomwhy_stacks_common::{Executable, Field, PAGE_BYTES, Runtime};

use super::layout;
use crate::host::IS_ARM64;
use crate::host::btf::{self, BTF_PATH, Functions};
use crate::host::{self, Procfs};

/// Built by `cargo xtask probes`.
static OBJECT: &[u8] = aya::include_bytes_aligned!("stacks.bpf.o");

/// The function that maps each new anonymous page, and its name in older kernels.
const PAGE_HOOKS: [&str; 2] = ["folio_add_new_anon_rmap", "page_add_new_anon_rmap"];
/// The function that adds each new page of shared memory. A kernel's build may have inlined it.
const SHARED_PAGE_HOOK: &str = "shmem_add_to_page_cache";
const KILL_HOOK: &str = "oom_kill_process";
const EXECUTABLES: u32 = 1024;
/// Each CPU takes this many free entries of an LRU map, and evicts live ones if there are none.
const HOARDED_BY_EACH_CPU: u32 = 128;

type Key = [u8; size_of::<Executable>()];
type Value = [u8; size_of::<Runtime>()];

/// The kernel functions that are sampled.
#[derive(Clone, Copy)]
pub struct Hooks {
    pub anonymous: &'static str,
    pub shared: Option<&'static str>,
}

impl Hooks {
    pub fn names(self) -> Vec<String> {
        let names = std::iter::once(self.anonymous).chain(self.shared);
        names.map(Into::into).collect()
    }
}

pub struct Probes {
    /// Dropping it detaches the probes.
    ebpf: Ebpf,
    ring: RingBuf<MapData>,
    runtimes: HashMap<MapData, Key, Value>,
    dropped: Array<MapData, u64>,
    dropped_before: u64,
    pub hooks: Hooks,
}

impl Probes {
    /// With `only_cgroup_id`, that cgroup and those below it are sampled, and no others.
    pub fn attach(procfs: &Procfs, only_cgroup_id: Option<u64>) -> Result<Self> {
        ensure!(
            cfg!(target_arch = "x86_64") || IS_ARM64,
            "stacks can only be read on x86-64 and arm64"
        );
        ensure!(
            host::page_bytes() == PAGE_BYTES,
            "stacks can only be read where pages have 4 KiB"
        );
        ensure!(
            procfs.shows_all_processes(),
            "stacks can only be read in the host's pid namespace"
        );
        let node = procfs.node_memory().context("can't read /proc/meminfo")?;
        let load = || Self::load(node.total / PAGE_BYTES, only_cgroup_id.unwrap_or(0));
        let probes = host::with_memlock_raised(load);
        host::release_free_memory();
        probes
    }

    fn load(node_pages: u64, only_cgroup_id: u64) -> Result<Self> {
        let (layout, functions) = read_btf()?;
        let cpus = aya::util::online_cpus().map_or(0, |cpus| cpus.len());
        let runtimes = EXECUTABLES + u32::try_from(cpus)? * HOARDED_BY_EACH_CPU;
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            // The whole log of a refusal would take megabytes.
            .verifier_log_level(VerifierLogLevel::STATS)
            .override_global("LAYOUT", &layout, true)
            .override_global("NODE_PAGES", &node_pages, true)
            .override_global("ONLY_CGROUP_ID", &only_cgroup_id, true)
            .map_max_entries("RUNTIMES", runtimes)
            .load(OBJECT)
            .context("the kernel refused the stack probes' maps")?;

        let hooks = attach_functions(&mut ebpf, &functions)?;
        let death: &mut RawTracePoint = program(&mut ebpf, "signal_deliver")?;
        (death.load().and_then(|()| death.attach("signal_deliver")))
            .context("the kernel refused the stack probe on signal_deliver")?;
        (program::<RawTracePoint>(&mut ebpf, "take_census")?.load())
            .context("the kernel refused the program that takes a census")?;
        let mut map = |name| ebpf.take_map(name).context("a map is missing");
        Ok(Self {
            ring: map("RING")?.try_into()?,
            runtimes: map("RUNTIMES")?.try_into()?,
            dropped: map("DROPPED")?.try_into()?,
            dropped_before: 0,
            ebpf,
            hooks,
        })
    }

    /// It is readable while a record waits.
    pub fn ring_fd(&self) -> std::io::Result<OwnedFd> {
        self.ring.as_fd().try_clone_to_owned()
    }

    /// Replaces `buffer` with the next record, and says whether there was one.
    pub fn next_record(&mut self, buffer: &mut Vec<u8>) -> bool {
        buffer.clear();
        let record = self.ring.next();
        record
            .map(|bytes| buffer.extend_from_slice(&bytes))
            .is_some()
    }

    /// How many samples the probes had no room for, since the last call.
    pub fn take_dropped(&mut self) -> u64 {
        let dropped = self
            .dropped
            .get(&0, 0)
            .unwrap_or(0)
            .max(self.dropped_before);
        dropped - std::mem::replace(&mut self.dropped_before, dropped)
    }

    /// Says whether the program ran. Its census comes through the ring.
    pub fn take_census(&mut self, table: u32) -> bool {
        let mut options = RawTracePointRunOptions::new();
        options.args[0] = table.into();
        let result = program::<RawTracePoint>(&mut self.ebpf, "take_census")
            .and_then(|census| Ok(census.test_run(options)?))
            .inspect_err(|error| log::debug!("can't take a census: {error:#}"));
        result.is_ok()
    }

    pub fn set_runtime(&mut self, executable: Executable, runtime: Runtime) {
        let (key, value): (Key, Value) = (bytemuck::cast(executable), bytemuck::cast(runtime));
        if let Err(error) = self.runtimes.insert(key, value, 0) {
            log::debug!("can't tell the probes of a runtime: {error}");
        }
    }
}

/// The kernel's BTF takes megabytes, so it is let go before any map is made.
fn read_btf() -> Result<([u32; Field::COUNT], Functions)> {
    let bytes = fs::read(BTF_PATH).context("can't read the kernel's BTF")?;
    let btf = btf::Btf::parse(&bytes).context("the kernel's BTF has an unknown format")?;
    let hooks = [&PAGE_HOOKS[..], &[SHARED_PAGE_HOOK, KILL_HOOK]].concat();
    Ok((layout::from_btf(&btf)?, btf.functions(&hooks)))
}

fn attach_functions(ebpf: &mut Ebpf, functions: &Functions) -> Result<Hooks> {
    let btf = Btf::parse(&functions.to_btf(), Endianness::default())?;
    let refused = |function| format!("the kernel refused an fentry on {function}");
    let attach = |probe: &mut FEntry, function| {
        probe.load(function, &btf)?;
        probe.attach()
    };
    attach(program(ebpf, KILL_HOOK)?, KILL_HOOK).with_context(|| refused(KILL_HOOK))?;
    let shared = attach(program(ebpf, "shared_page_added")?, SHARED_PAGE_HOOK)
        .inspect_err(|error| log::debug!("{}: {error}", refused(SHARED_PAGE_HOOK)));
    let shared = shared.ok().map(|_| SHARED_PAGE_HOOK);
    for anonymous in PAGE_HOOKS {
        match attach(program(ebpf, "page_added")?, anonymous) {
            Err(ProgramError::Btf(_)) => {}
            Err(error) => return Err(error).context(refused(anonymous)),
            Ok(_) => return Ok(Hooks { anonymous, shared }),
        }
    }
    bail!("this kernel offers no hook on {}", PAGE_HOOKS.join(" or "))
}

fn program<'a, P>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
{
    let program = ebpf.program_mut(name).context("a program is missing")?;
    Ok(program.try_into()?)
}
