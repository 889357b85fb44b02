//! Walks the objects of one of V8's pages.

use std::rc::Rc;

use super::constants::{FIRST_NON_STRING, HEADER_BYTES, STRING_LEN};
use super::maps::{Map, Maps, ONE_BYTE, REPRESENTATION};
use super::pages::Page;
use crate::event::ItemKind;

/// The rest of the word for the length of an object's properties is a hash.
const PROPERTIES_LEN: u64 = 1023;

pub struct Object {
    pub address: u64,
    pub bytes: u64,
    pub map: Rc<Map>,
}

/// V8 has many types that differ in size, and exports the layout of few. So an object ends at the first
/// of its likely ends at which another starts, or else wherever the next one does.
pub fn of<'a>(maps: &'a Maps, page: &Page) -> impl Iterator<Item = Object> + 'a {
    let end = page.objects.end;
    let at = move |address| Some((address, maps.of(address).filter(|_| address < end)?));
    let first_from = move |address: u64| (address..end).step_by(8).find_map(at);
    let mut next = first_from(page.objects.start);
    std::iter::from_fn(move || {
        let (address, map) = next.take()?;
        let mut ends = (likely_sizes(maps, address, &map).into_iter().flatten())
            .map(|bytes| address + bytes.max(8).next_multiple_of(8));
        if !ends.clone().any(|it| it == end) {
            next = ends.find_map(at).or_else(|| first_from(address + 8));
        }
        let bytes = match map.instance_bytes {
            0 => next.as_ref().map_or(end, |next| next.0) - address,
            bytes => bytes,
        };
        Some(Object {
            address,
            bytes,
            map,
        })
    })
}

fn likely_sizes(maps: &Maps, object: u64, map: &Map) -> Option<[u64; 2]> {
    let (memory, types) = (maps.memory, &maps.constants);
    if map.instance_bytes > 0 {
        return Some([map.instance_bytes; 2]);
    }
    // A length is in the high half of its word, or in newer versions in the low one.
    let [low, high] = memory
        .read::<[u32; 2]>(object + 8)
        .unwrap_or_default()
        .map(u64::from);
    let len = if low == 0 { high } else { low };
    Some(match map.instance_type {
        it if it < FIRST_NON_STRING && it & REPRESENTATION == 0 => {
            let len = memory.unsigned(object + STRING_LEN).unwrap_or(0);
            [HEADER_BYTES + if it & ONE_BYTE == 0 { 2 * len } else { len }; 2]
        }
        // Newer versions give this size in words, which shows at the first that is no multiple of 8.
        it if types.free.contains(&it) => {
            maps.has_free_size_in_words
                .update(|known| known || len % 8 != 0);
            [
                if maps.has_free_size_in_words.get() {
                    8 * len
                } else {
                    len
                },
                8 * len,
            ]
        }
        it if it == types.bytes => [HEADER_BYTES + len; 2],
        it if it == types.properties => [HEADER_BYTES + 8 * (len & PROPERTIES_LEN); 2],
        // Many of V8's own types have flags there, or a number of bytes. Taken for a number of words,
        // either can lead to the start of a far object, and hide all that lie between.
        _ if map.kind == ItemKind::Runtime => return None,
        _ => [HEADER_BYTES + 8 * len, HEADER_BYTES + 8 * len + 8],
    })
}
