//! Cuts the items out of a list as its JSON arrives. The API server's cache sends all of a list at
//! once, and a node's pods together can be larger than the agent's memory.

/// Takes text in pieces of any size. It finds where an item ends, and leaves checking to a parser.
#[derive(Default)]
pub struct ListReader {
    /// The list without its items, each of which is a `0` here.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The list's field that is being read is an array, which only `items` is.
    is_in_items: bool,
}

/// An item is in an array, which is in the list's own object.
const ITEM_DEPTH: usize = 3;

impl ListReader {
    /// Passes on each item that `piece` completes.
    pub fn push<E>(
        &mut self,
        piece: &[u8],
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        for &byte in piece {
            let was_in_item = self.is_in_item();
            self.track(byte);
            match (was_in_item, self.is_in_item()) {
                (false, false) => self.envelope.push(byte),
                (_, true) => self.item.push(byte),
                (true, false) => {
                    self.item.push(byte);
                    take(&self.item)?;
                    self.item.clear();
                    self.envelope.push(b'0');
                }
            }
        }
        Ok(())
    }

    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn is_in_item(&self) -> bool {
        self.is_in_items && self.depth >= ITEM_DEPTH
    }

    fn track(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => {
                self.depth += 1;
                if self.depth == ITEM_DEPTH - 1 {
                    self.is_in_items = byte == b'[';
                }
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn items_come_one_by_one_wherever_the_text_is_cut() {
        let items = json!([{ "a": [{ "b": "}]\\" }], "c": "\"{" }, {}, { "items": [{}] }]);
        let list = json!({ "metadata": { "x": [{}], "continue": "[" }, "items": items, "z": {} });
        let text = format!("{list:#}");
        for size in 1..text.len() {
            let (mut reader, mut found) = (ListReader::default(), Vec::new());
            for piece in text.as_bytes().chunks(size) {
                let take =
                    |item: &[u8]| serde_json::from_slice(item).map(|item: Value| found.push(item));
                reader.push(piece, take).unwrap();
            }
            assert_eq!(json!(found), items);
            let envelope: Value = serde_json::from_slice(reader.envelope()).unwrap();
            assert_eq!(envelope["items"], json!([0, 0, 0]));
            assert_eq!(envelope["metadata"], list["metadata"]);
        }
    }

    #[test]
    fn a_long_list_takes_the_memory_of_one_item() {
        let item = json!({ "spec": "x".repeat(20_000) }).to_string();
        let text = format!(r#"{{"items":[{}]}}"#, vec![item.as_str(); 250].join(","));
        let (mut reader, mut count) = (ListReader::default(), 0);
        let take = |_: &[u8]| {
            count += 1;
            Ok::<_, ()>(())
        };
        reader.push(text.as_bytes(), take).unwrap();
        assert_eq!(count, 250);
        assert!(reader.item.capacity() + reader.envelope.capacity() < 2 * item.len());
    }
}
