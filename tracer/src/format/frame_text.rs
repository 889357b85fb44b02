//! How much room the text of frames takes. A workload chooses every name and path in them.

use crate::event::Frame;

/// Of a function's name or a path, as JSON.
const MAX_JSON_BYTES: usize = 512;
/// The keys and numbers of a frame, as JSON.
const FRAME_JSON_BYTES: usize = 64;

fn json_bytes_of(character: char) -> usize {
    match character {
        '"' | '\\' => 2,
        '\0'..' ' => r"\u0000".len(),
        _ => character.len_utf8(),
    }
}

/// The end of a name or a path, as much as fits.
pub fn fitted(text: &str) -> &str {
    let mut bytes = 0;
    let mut last_first = text.char_indices().rev();
    let too_much = last_first.find(|&(_, character)| {
        bytes += json_bytes_of(character);
        bytes > MAX_JSON_BYTES
    });
    too_much.map_or(text, |(index, character)| {
        &text[index + character.len_utf8()..]
    })
}

pub fn fit(frame: &mut Frame) {
    for text in [&mut frame.function, &mut frame.file, &mut frame.build_id]
        .into_iter()
        .flatten()
    {
        *text = fitted(text).into();
    }
}

fn texts(frames: &[Frame]) -> impl Iterator<Item = &String> {
    (frames.iter())
        .flat_map(|frame| [&frame.function, &frame.file, &frame.build_id])
        .flatten()
}

pub fn json_bytes(frames: &[Frame]) -> usize {
    let characters = texts(frames).flat_map(|text| text.chars());
    FRAME_JSON_BYTES * frames.len() + characters.map(json_bytes_of).sum::<usize>()
}

pub fn heap_bytes(frames: &[Frame]) -> usize {
    size_of_val(frames) + texts(frames).map(String::capacity).sum::<usize>()
}
