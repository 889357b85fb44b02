//! The table that tells the probes where this kernel keeps things.

use std::{fs, io};

use oomwhy_common::{Field, Lookup, MISSING};

use super::assembly::gaps::Gaps;
use super::obstacle::Obstacle;
use crate::host::btf::{BTF_PATH, Btf, Functions};

pub struct Layout {
    values: Vec<u32>,
    pub functions: Functions,
}

impl Layout {
    /// `hooks` are the functions to look up.
    pub fn of_running_kernel(hooks: &[&'static str]) -> Result<Self, Obstacle> {
        let bytes = fs::read(BTF_PATH).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Obstacle::NoBtf,
            _ => Obstacle::BadBtf(error.kind().to_string()),
        })?;
        let btf = Btf::parse(&bytes).ok_or_else(|| Obstacle::BadBtf("unknown format".into()))?;
        let values: Vec<_> = Field::ALL
            .iter()
            .map(|field| btf.find(field.lookup()).unwrap_or(MISSING))
            .collect();
        log::debug!(
            "kernel layout: {:?}",
            Field::ALL.iter().zip(&values).collect::<Vec<_>>()
        );
        let functions = btf.functions(hooks);
        Ok(Self { values, functions })
    }

    fn lacks(&self, field: Field) -> bool {
        self.values[field as usize] == MISSING
    }

    pub fn gaps(&self) -> Gaps {
        let fields = Field::ALL.iter().copied();
        fields.filter(|&field| self.lacks(field)).collect()
    }

    pub fn require(&self, fields: &[Field]) -> Result<(), Obstacle> {
        let missing = fields.iter().find(|&&field| self.lacks(field));
        match missing.map(|field| field.lookup()) {
            None => Ok(()),
            Some(Lookup::Offset(paths)) => Err(Obstacle::NoField(paths.join(" or "))),
            Some(Lookup::Size(name) | Lookup::Constant(name)) => {
                Err(Obstacle::NoField(name.into()))
            }
        }
    }

    /// The table itself, made so that the probes do right without the fields that are missing.
    pub fn for_probes(&self) -> Vec<u64> {
        let mut table: Vec<_> = self.values.iter().copied().map(u64::from).collect();
        // A reused pid must not pass for an earlier victim. The task's address tells them apart too.
        if self.lacks(Field::TaskStart) {
            table[Field::TaskStart as usize] = table[Field::TaskLeader as usize];
        }
        // The list of threads would lead to what is no task.
        if self.lacks(Field::TaskThreadNode) {
            table[Field::SignalThreadHead as usize] = MISSING.into();
        }
        table
    }
}
