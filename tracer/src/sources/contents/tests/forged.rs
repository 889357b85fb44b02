//! A heap that is forged, or changes while it is read, must cost no more than its contents.

use std::cell::Cell;

use super::program::Program;
use crate::event::ItemKind;
use crate::sources::contents::process::RegionKind;
use crate::sources::contents::question::read;

const PROGRAMS: [&str; 8] = [
    "./heaps-c arenas 24 0",
    "java-8/bin/java -XX:+UseParallelGC -Xmn2m Heaps tickets 4 0",
    "java-25/bin/java -XX:+UseG1GC -Xmn2m Heaps scans 8 0",
    "java-25/bin/java -XX:+UseZGC -Xmx32m Heaps direct 16 0",
    "python-3.8/bin/python heaps.py variables 8 0",
    "python-3.15/bin/python heaps.py cache 8 0",
    "./heaps-go-1.26-profile goroutines 16 0",
    "node-26/bin/node heaps.js buffers 16 0",
];

/// Overflows panic in this build. `OOMWHY_ROUNDS` sets a longer run.
#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn no_damage_makes_a_reader_panic_or_say_too_much() {
    let rounds = std::env::var("OOMWHY_ROUNDS").map_or(6, |it| it.parse().unwrap());
    for program in PROGRAMS.map(Program::start) {
        let mut answers = 0;
        for round in 0..rounds {
            let mut target = program.target();
            target.memory.damage = Some(Box::new(damage(round, 64 << (2 * (round % 6)))));
            read(&target, |contents, _, _| {
                assert!(serde_json::to_vec(&contents).unwrap().len() < 7 << 10);
                assert!((contents.items.iter()).all(|item| item.bytes <= contents.sampled_bytes));
                answers += 1;
                Some(())
            });
        }
        assert!(answers > 0);
    }
}

/// Changes about one word in `rarity`: to a bound, by one bit, or to a neighbour, which makes cycles.
fn damage(seed: u64, rarity: u64) -> impl Fn(&mut [u8]) {
    let state = Cell::new(seed);
    let random = move || {
        state.update(|it| it.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(137));
        state.get() >> 24
    };
    move |bytes| {
        let (words, _) = bytes.as_chunks_mut::<8>();
        let len = words.len() as u64;
        for _ in 0..(len + random() % rarity) / rarity {
            let [at, other] = [(); 2].map(|()| usize::try_from(random() % len).unwrap());
            let changed = match random() % 5 {
                0 => 0,
                1 => u64::MAX >> (random() % 64),
                2 => u64::from_ne_bytes(words[at]) ^ (1 << (random() % 64)),
                3 => u64::from_ne_bytes(words[at]) | 0x7fff_ffff << (random() % 2 * 32),
                _ => u64::from_ne_bytes(words[other]),
            };
            words[at] = changed.to_ne_bytes();
        }
    }
}

#[test]
#[ignore = "needs the runtimes of `cargo xtask heaps`"]
fn a_heap_may_grow_after_its_mapping_was_read() {
    let program = Program::start("./heaps-c blocks 32 0");
    let mut target = program.target();
    let mut regions = target.regions.writable.iter_mut();
    let heap = regions.find(|it| it.kind == RegionKind::Break).unwrap();
    heap.addresses.end -= 4 << 20;
    let mut kinds = Vec::new();
    read(&target, |mut contents, _, _| {
        kinds.push(contents.items.swap_remove(0).kind);
        Some(())
    });
    assert_eq!(kinds, [ItemKind::Blocks]);
}
