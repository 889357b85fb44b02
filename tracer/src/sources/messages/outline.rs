//! `key: value` lines and their indentation, as in YAML, printed JSON and `kubectl describe`.
//!
//! People paste the part that they think matters, between a prompt and other output. A parser of
//! either format would refuse that.

use std::ops::Range;

#[derive(Debug, Clone, Copy, Default)]
pub struct Field<'a> {
    /// Where its line starts.
    pub at: usize,
    /// Empty for an item of a list.
    pub key: &'a str,
    /// Without quotes. Empty where the lines below are the value.
    pub value: &'a str,
    indent: usize,
}

pub fn fields(text: &str) -> impl Iterator<Item = Field<'_>> {
    let mut next = 0;
    text.split_inclusive('\n').flat_map(move |line| {
        let at = next;
        next += line.len();
        let content = line.trim();
        let indent = line.len() - line.trim_start().len();
        // YAML starts an item at the indentation of the list's own key.
        let (item_indent, content, indent) = match content.strip_prefix("- ") {
            Some(content) => (Some(indent + 1), content, indent + 2),
            None => ((content == "{").then_some(indent), content, indent),
        };
        let item = item_indent.map(|indent| Field {
            at,
            indent,
            ..Field::default()
        });
        let pair = (content.strip_suffix(':').map(|key| (key, "")))
            .filter(|(key, _)| !key.contains(": "))
            .or_else(|| content.split_once(": "))
            .or_else(|| content.split_once(":\t"));
        let field = pair.map(|(key, value)| Field {
            at,
            key: key.trim_matches('"'),
            value: as_integer(value.trim().trim_end_matches([',', '{', '[']))
                .trim_matches(['"', '\'']),
            indent,
        });
        item.into_iter().chain(field)
    })
}

/// A tool that keeps every number as a float writes 137 as `137.0`.
fn as_integer(value: &str) -> &str {
    let is_number = |digits: &&str| digits.parse::<u64>().is_ok();
    value.strip_suffix(".0").filter(is_number).unwrap_or(value)
}

/// The fields of a text, as a tree.
pub struct Outline<'a> {
    /// The first is the root, which stands for no line.
    entries: Vec<OutlineEntry<'a>>,
}

struct OutlineEntry<'a> {
    field: Field<'a>,
    parent: usize,
    children: Vec<usize>,
}

impl<'a> Outline<'a> {
    pub fn new(text: &'a str) -> Self {
        let entry = |field, parent| OutlineEntry {
            field,
            parent,
            children: Vec::new(),
        };
        let mut entries = vec![entry(Field::default(), 0)];
        for field in fields(text) {
            let (index, mut parent) = (entries.len(), entries.len() - 1);
            // A field that has a value has no children, however the next line is indented.
            let can_hold = |other: &Field| other.indent < field.indent && other.value.is_empty();
            while parent > 0 && !can_hold(&entries[parent].field) {
                parent = entries[parent].parent;
            }
            entries[parent].children.push(index);
            entries.push(entry(field, parent));
        }
        Self { entries }
    }

    /// The last field that starts at or before a position in the text.
    pub fn at(&self, at: usize) -> Node<'_> {
        let after = self.entries.partition_point(|entry| entry.field.at <= at);
        Node {
            outline: self,
            index: after.saturating_sub(1),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    outline: &'a Outline<'a>,
    index: usize,
}

impl<'a> Node<'a> {
    fn entry(self) -> &'a OutlineEntry<'a> {
        &self.outline.entries[self.index]
    }

    pub fn key(self) -> &'a str {
        self.entry().field.key
    }

    /// `None` where it is empty.
    pub fn value(self) -> Option<&'a str> {
        Some(self.entry().field.value).filter(|value| !matches!(*value, "" | "null"))
    }

    /// The root is its own parent.
    pub fn parent(self) -> Self {
        let index = self.entry().parent;
        Self { index, ..self }
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        self.children_in(0..self.entry().children.len())
    }

    fn children_in(self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Self> {
        (self.entry().children[range].iter()).map(move |&index| Self { index, ..self })
    }

    pub fn child(self, key: &str) -> Option<Self> {
        self.children().find(|child| child.key() == key)
    }

    /// The value at the end of a path of keys.
    pub fn get(self, path: &[&str]) -> Option<&'a str> {
        (path.iter().try_fold(self, |node, key| node.child(key)))?.value()
    }

    /// The sibling that has this key. At the top, documents that follow each other are siblings, so
    /// only those above count, back to one that has this node's own key.
    pub fn sibling(self, key: &str) -> Option<Self> {
        let parent = self.parent();
        if parent.index > 0 {
            return parent.child(key);
        }
        let own = parent.entry().children.binary_search(&self.index).ok()?;
        (parent.children_in(0..own).rev())
            .take_while(|sibling| sibling.key() != self.key())
            .find(|sibling| sibling.key() == key)
    }
}
