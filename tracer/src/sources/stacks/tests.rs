//! The mirror of the probes' tables, on samples and censuses that are made up.

use bytemuck::Zeroable;
use oomwhy_stacks_common::{
    BLOCK_BYTES, Census, EVERY_BLOCK, Finding, NO_ADDRESS, NO_SLOT, Owner, Sample, Tag,
};

use super::mirror::Mirror;
use super::stack::Call;
use crate::event::Frame;
use crate::incident::QuotaKey;

fn owner(pid: u32) -> Owner {
    Owner { pid, generation: 0 }
}

/// The sample in a slot has the id `slot + 1`.
fn add(mirror: &mut Mirror, table: u32, slot: u16, pid: u32, functions: &[String]) {
    let mut sample = Sample::zeroed();
    (sample.table, sample.owner) = (table, owner(pid));
    sample.placement.id = u32::from(slot) + 1;
    sample.placement.first_block = slot.into();
    sample.placement.slots = [NO_SLOT; _];
    sample.placement.slots[0] = slot;
    let call = |function: &String| {
        Call::Named(Frame {
            function: Some(function.clone()),
            ..Frame::default()
        })
    };
    mirror.add(
        QuotaKey::of(&pid),
        &sample,
        functions.iter().map(call).collect(),
        true,
    );
}

/// Every page is in its folio.
fn census(table: u32, tag: Tag) -> Census {
    let mut census = Census::zeroed();
    (census.tag, census.table, census.threshold) = (tag, table, EVERY_BLOCK);
    for (finding, id) in census.findings.iter_mut().zip(1..) {
        *finding = Finding {
            id,
            folio_change: 0,
            read_error: 1,
        };
    }
    census
}

#[test]
fn a_page_counts_by_its_folio_or_by_its_own_address() {
    let mut mirror = Mirror::default();
    for slot in 0..6 {
        add(&mut mirror, 0, slot, 7 + u32::from(slot == 5), &[]);
    }
    let mut census = census(0, Tag::DEATH);
    census.owner = owner(7);
    let [_in_folio, compacted, freed, remapped, replaced, ..] = &mut census.findings;
    (compacted.folio_change, compacted.read_error) = (1, 0);
    freed.folio_change = 1;
    (remapped.folio_change, remapped.read_error) = (1, 0);
    remapped.id |= NO_ADDRESS;
    replaced.id = 99;
    let ids: Vec<_> = mirror
        .count(&census)
        .iter()
        .map(|page| page.key.1)
        .collect();
    assert_eq!(ids, [1, 2]);
}

#[test]
fn fewer_samples_stand_for_the_same_memory() {
    let mut mirror = Mirror::default();
    (0..512).for_each(|slot| add(&mut mirror, 0, slot, 7, &[]));
    let mut census = census(0, Tag::REQUEST);
    census.threshold = EVERY_BLOCK / 5;
    let bytes: u64 = mirror.count(&census).iter().map(|page| page.bytes).sum();
    assert!((bytes / BLOCK_BYTES).abs_diff(512) <= 10, "{bytes}");
}

#[test]
fn cgroups_with_endless_names_cost_another_none_of_its_samples() {
    let mut mirror = Mirror::default();
    for (table, slot) in (1..12).flat_map(|table| (0..240).map(move |slot| (table, slot))) {
        let names: Vec<_> = (0..24).map(|depth| format!("{slot} {depth:400}")).collect();
        add(&mut mirror, table, slot, table, &names);
    }
    (0..256).for_each(|slot| add(&mut mirror, 0, slot, 99, &["load".into()]));
    let kept = |table| mirror.count(&census(table, Tag::REQUEST)).len();
    assert_eq!(kept(0), 256);
    assert!(kept(1) < 240 && kept(11) < 10);
}

#[test]
fn the_cgroups_of_one_workload_share_its_memory() {
    let mut mirror = Mirror::default();
    for (table, slot) in (1..12).flat_map(|table| (0..120).map(move |slot| (table, slot))) {
        let names: Vec<_> = (0..24).map(|depth| format!("{slot} {depth:400}")).collect();
        add(&mut mirror, table, slot, 7, &names);
    }
    (0..256).for_each(|slot| add(&mut mirror, 0, slot, 99, &[format!("{slot:400}")]));
    let kept = |table| mirror.count(&census(table, Tag::REQUEST)).len();
    assert_eq!([kept(0), kept(11)], [256, 0]);
}
