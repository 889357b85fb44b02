//! Runs out of memory in vectors, seven parts to three.

use std::hint::black_box;

#[inline(never)]
fn read_batch(kept: &mut Vec<Vec<u8>>) {
    kept.push(vec![1; 7 << 20]); // largest
}

#[inline(never)]
fn read_rows(kept: &mut Vec<Vec<u8>>) {
    kept.extend((0..768).map(|_| vec![1; 4000]));
}

fn main() {
    let mut kept = Vec::new();
    loop {
        read_batch(black_box(&mut kept));
        read_rows(black_box(&mut kept));
    }
}
