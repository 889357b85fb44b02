//! The table that tells the probes where this kernel keeps things.

use std::{fs, io};

use oomwhy_common::{Field, Lookup, MISSING};

use super::btf::Btf;
use super::obstacle::Obstacle;

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

/// What only some of the probes need. A kernel that lacks any other field gets no probes.
const OPTIONAL: &[Field] = &[
    Field::OomNodemask,
    Field::NodemaskSize,
    Field::TaskMemsAllowed,
    Field::CgroupAncestors,
    Field::MemcgId,
    Field::MemcgSerial,
    Field::CounterParent,
    Field::CounterPeak,
    Field::Argument0,
    Field::Argument1,
];

pub struct Layout(pub Vec<u32>);

impl Layout {
    pub fn of_running_kernel() -> Result<Self, Obstacle> {
        let bytes = fs::read(BTF_PATH).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Obstacle::NoBtf,
            _ => Obstacle::BadBtf(error.kind().to_string()),
        })?;
        let btf = Btf::parse(&bytes).ok_or_else(|| Obstacle::BadBtf("unknown format".into()))?;
        let values = Field::ALL
            .iter()
            .map(|field| btf.find(field.lookup()).unwrap_or(MISSING));
        let layout = Self(values.collect());
        log::debug!(
            "kernel layout: {:?}",
            Field::ALL.iter().zip(&layout.0).collect::<Vec<_>>()
        );

        let required = Field::ALL.iter().filter(|field| !OPTIONAL.contains(field));
        layout.require(required.copied())?;
        Ok(layout)
    }

    pub fn require(&self, fields: impl IntoIterator<Item = Field>) -> Result<(), Obstacle> {
        let missing = fields
            .into_iter()
            .find(|&field| self.0[field as usize] == MISSING);
        match missing.map(Field::lookup) {
            None => Ok(()),
            Some(Lookup::Offset(paths)) => Err(Obstacle::NoField(paths.join(" or "))),
            Some(Lookup::Size(name) | Lookup::Constant(name)) => {
                Err(Obstacle::NoField(name.into()))
            }
        }
    }
}
