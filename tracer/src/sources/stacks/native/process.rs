//! What a process has mapped, and which file and address each of its addresses is.

use std::cell::OnceCell;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use super::binary::{Binaries, Binary};
use super::maps::{self, Mapping};
use crate::host;

pub struct Process {
    pid: u32,
    cgroup_id: u64,
    pub read_at: Duration,
    /// A file is opened when a stack first goes through it.
    mappings: Vec<(Mapping, OnceCell<Option<Arc<Binary>>>)>,
}

impl Process {
    /// `None` if the process is gone, or no longer runs an executable with `code_bytes` of code.
    pub fn read(pid: u32, cgroup_id: u64, code_bytes: u64) -> Option<Self> {
        let read_at = host::uptime();
        let mappings = maps::read(pid)?.into_iter();
        let mappings: Vec<_> = mappings.map(|found| (found, OnceCell::new())).collect();
        if mappings.is_empty() || code_bytes_of(pid)? != code_bytes {
            return None;
        }
        Some(Self {
            pid,
            cgroup_id,
            read_at,
            mappings,
        })
    }

    /// The memory that it takes here.
    pub fn bytes(&self) -> usize {
        let paths = self.mappings.iter().map(|(mapping, _)| mapping.path.len());
        paths.sum::<usize>() + size_of_val(&*self.mappings)
    }

    pub fn file_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.mappings.iter().map(|(mapping, _)| mapping.file_name())
    }

    pub fn binary_named(&self, name: &str, binaries: &mut Binaries) -> Option<Arc<Binary>> {
        let index = self.file_names().position(|known| known == name)?;
        self.binary(index, binaries)
    }

    pub fn has_mapped(&self, address: u64) -> bool {
        self.index_of(address).is_some()
    }

    /// The file that has the code at `address`, and the linker's address for that code.
    pub fn locate(&self, address: u64, binaries: &mut Binaries) -> Option<(Arc<Binary>, u64)> {
        let index = self.index_of(address)?;
        let (mapping, binary) = (&self.mappings[index].0, self.binary(index, binaries)?);
        let offset = (address - mapping.addresses.start).checked_add(mapping.offset)?;
        let address = binary.elf.address_of(offset)?;
        Some((binary, address))
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        (self.mappings.iter()).position(|(mapping, _)| mapping.addresses.contains(&address))
    }

    fn binary(&self, index: usize, binaries: &mut Binaries) -> Option<Arc<Binary>> {
        let (mapping, binary) = &self.mappings[index];
        let open = || binaries.share(mapping.open(self.pid)?, &mapping.path, self.cgroup_id);
        binary.get_or_init(open).clone()
    }
}

fn code_bytes_of(pid: u32) -> Option<u64> {
    // Numbered as in proc(5), where the name is the second field.
    const START_CODE: usize = 26;
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(") ")?.1.split(' ').skip(START_CODE - 3);
    let mut number = || fields.next()?.parse::<u64>().ok();
    let first_byte = number()?;
    number()?.checked_sub(first_byte)
}
