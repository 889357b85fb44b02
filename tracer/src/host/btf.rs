//! Just enough of the kernel's BTF to find offsets, sizes and constants.
//!
//! aya's own parser keeps its types private. The format is in the kernel's
//! `Documentation/bpf/btf.rst`.

use oomwhy_common::Lookup;

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

const MAGIC: u16 = 0xeb9f;
const HEADER_BYTES: u32 = 24;
const TYPE_HEADER_BYTES: usize = 12;
const POINTER_BYTES: u32 = 8;
/// Bounds typedef chains and anonymous nesting, in case the data has a cycle.
const MAX_DEPTH: usize = 16;

mod kind {
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const TYPEDEF: u32 = 8;
    pub const RESTRICT: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const FUNCTION_TYPE: u32 = 13;
    pub const VARIABLE: u32 = 14;
    pub const SECTION: u32 = 15;
    pub const DECLARATION_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

pub struct Btf<'a> {
    types: &'a [u8],
    strings: &'a [u8],
    /// Where each type starts. Ids count from 1.
    starts: Vec<usize>,
    /// The names and ids of the structs, sorted by name.
    structs: Vec<(&'a [u8], u32)>,
}

/// The names and ids of some functions, by rising id.
pub struct Functions(Vec<(&'static str, u32)>);

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    kind: u32,
    has_bitfields: bool,
    /// A size, or the id of another type.
    value: u32,
    /// The members, enumerators and so on.
    body: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(4 * index..)?.first_chunk()?))
}

impl<'a> Type<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let info = word(bytes, 1)?;
        let (kind, items) = (info >> 24 & 0x1f, (info & 0xffff) as usize);
        let body_len = match kind {
            kind::INT | kind::VARIABLE | kind::DECLARATION_TAG => 4,
            kind::ARRAY => 12,
            kind::STRUCT | kind::UNION | kind::SECTION | kind::ENUM64 => 12 * items,
            kind::ENUM | kind::FUNCTION_TYPE => 8 * items,
            ..=kind::ENUM64 => 0,
            _ => return None,
        };
        Some(Self {
            name: word(bytes, 0)?,
            kind,
            has_bitfields: info >> 31 == 1,
            value: word(bytes, 2)?,
            body: bytes.get(TYPE_HEADER_BYTES..TYPE_HEADER_BYTES + body_len)?,
        })
    }
}

impl<'a> Btf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let body = bytes.get(word(bytes, 1)? as usize..)?;
        let section = |index| {
            let rest = body.get(word(bytes, index)? as usize..)?;
            rest.get(..word(bytes, index + 1)? as usize)
        };
        if !bytes.starts_with(&MAGIC.to_ne_bytes()) {
            return None;
        }
        let mut btf = Self {
            types: section(2)?,
            strings: section(4)?,
            starts: Vec::new(),
            structs: Vec::new(),
        };
        let mut start = 0;
        while start < btf.types.len() {
            let ty = Type::parse(&btf.types[start..])?;
            btf.starts.push(start);
            if ty.kind == kind::STRUCT && ty.name != 0 {
                btf.structs
                    .push((btf.name(ty.name)?, btf.starts.len().try_into().ok()?));
            }
            start += TYPE_HEADER_BYTES + ty.body.len();
        }
        btf.structs.sort_unstable();
        Some(btf)
    }

    pub fn find(&self, lookup: Lookup) -> Option<u32> {
        match lookup {
            Lookup::Offset(paths) => paths.iter().find_map(|path| Some(self.walk(path)?.0)),
            Lookup::Size(path) => self.size(self.walk(path)?.1, MAX_DEPTH),
            Lookup::Constant(name) => self.enumerator(name),
        }
    }

    /// Those of the `wanted` that this kernel has.
    pub fn functions(&self, wanted: &[&'static str]) -> Functions {
        let named = |start: usize| {
            let ty = Type::parse(&self.types[start..]).filter(|ty| ty.kind == kind::FUNCTION)?;
            let text = self.strings.get(ty.name as usize..)?;
            // Most differ in their first byte, which is quicker to see than where a name ends.
            wanted.iter().copied().find(|name| {
                text.first() == name.as_bytes().first()
                    && matches!(text.strip_prefix(name.as_bytes()), Some([0, ..]))
            })
        };
        let types = self.starts.iter().zip(1..);
        let found = types.filter_map(|(&start, id)| Some((named(start)?, id)));
        Functions(found.collect())
    }

    /// The offset and the type of `struct.member[index].member`.
    fn walk(&self, path: &str) -> Option<(u32, u32)> {
        let mut steps = path.split(['.', '[']);
        let root = steps.next()?.as_bytes();
        let first = self.structs.partition_point(|(name, _)| *name < root);
        // Unrelated structs can share a name: the one that has the members is meant.
        let mut namesakes = self.structs[first..]
            .iter()
            .take_while(|(name, _)| *name == root);
        namesakes.find_map(|&(_, id)| {
            steps.clone().try_fold((0u32, id), |(offset, id), step| {
                let (inner, id) = match step.strip_suffix(']') {
                    Some(index) => self.element(id, index.parse().ok()?)?,
                    None => self.member(id, step.as_bytes(), MAX_DEPTH)?,
                };
                Some((offset.checked_add(inner)?, id))
            })
        })
    }

    fn element(&self, id: u32, index: u32) -> Option<(u32, u32)> {
        let array = self.resolve(id).filter(|ty| ty.kind == kind::ARRAY)?;
        let element = word(array.body, 0)?;
        Some((self.size(element, MAX_DEPTH)?.checked_mul(index)?, element))
    }

    /// Also looks inside anonymous structs and unions, as C does.
    fn member(&self, id: u32, wanted: &[u8], depth: usize) -> Option<(u32, u32)> {
        let parent = self
            .resolve(id)
            .filter(|ty| matches!(ty.kind, kind::STRUCT | kind::UNION))?;
        parent.body.chunks_exact(12).find_map(|member| {
            let (name, id, bits) = (word(member, 0)?, word(member, 1)?, word(member, 2)?);
            if parent.has_bitfields && bits >> 24 != 0 {
                return None;
            }
            match self.name(name)? {
                [] => {
                    let (inner, id) = self.member(id, wanted, depth.checked_sub(1)?)?;
                    Some((inner.checked_add(bits / 8)?, id))
                }
                name => (name == wanted).then_some((bits / 8, id)),
            }
        })
    }

    fn size(&self, id: u32, depth: usize) -> Option<u32> {
        let ty = self.resolve(id)?;
        match ty.kind {
            kind::POINTER => Some(POINTER_BYTES),
            kind::ARRAY => {
                let element = self.size(word(ty.body, 0)?, depth.checked_sub(1)?)?;
                element.checked_mul(word(ty.body, 2)?)
            }
            _ => Some(ty.value),
        }
    }

    fn enumerator(&self, wanted: &str) -> Option<u32> {
        let types = self
            .starts
            .iter()
            .filter_map(|&start| Type::parse(&self.types[start..]));
        let enums = types.filter(|ty| ty.kind == kind::ENUM);
        let mut enumerators = enums.flat_map(|ty| ty.body.chunks_exact(8));
        let name = |enumerator| self.name(word(enumerator, 0)?);
        word(
            enumerators.find(|enumerator| name(enumerator) == Some(wanted.as_bytes()))?,
            1,
        )
    }

    /// The type behind any typedefs and qualifiers.
    fn resolve(&self, mut id: u32) -> Option<Type<'a>> {
        for _ in 0..MAX_DEPTH {
            let start = *self.starts.get((id as usize).checked_sub(1)?)?;
            let ty = Type::parse(&self.types[start..])?;
            if !matches!(ty.kind, kind::TYPEDEF..=kind::RESTRICT | kind::TYPE_TAG) {
                return Some(ty);
            }
            id = ty.value;
        }
        None
    }

    fn name(&self, offset: u32) -> Option<&'a [u8]> {
        self.strings
            .get(offset as usize..)?
            .split(|&byte| byte == 0)
            .next()
    }
}

impl Functions {
    /// A BTF in which they keep their ids, and every other type is a bare pointer. To attach an
    /// fentry, aya takes only the id from a BTF, and this one costs it a fraction of the kernel's.
    pub fn to_btf(&self) -> Vec<u8> {
        let count = self.0.last().map_or(0, |&(_, id)| id as usize);
        let mut types = vec![[0, kind::POINTER << 24, 0]; count];
        let mut strings = vec![0];
        let length = |bytes: &[u8]| u32::try_from(bytes.len()).unwrap_or(u32::MAX);
        for &(name, id) in &self.0 {
            types[id as usize - 1] = [length(&strings), kind::FUNCTION << 24, 0];
            strings.extend(name.bytes().chain([0]));
        }
        let types = bytemuck::cast_slice(&types);
        let sections = [
            HEADER_BYTES,
            0,
            length(types),
            length(types),
            length(&strings),
        ];
        let (magic, version_and_flags) = (MAGIC.to_ne_bytes(), [1, 0]);
        let sections = bytemuck::cast_slice(&sections);
        [&magic[..], &version_and_flags, sections, types, &strings].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `typedef long word; struct outer { word first; union { word list[4]; }; }; enum { ONE = 1 }`,
    /// before them another `struct outer` that has no members, and after them a function `first`.
    fn sample() -> Vec<u8> {
        let strings = b"\0outer\0first\0list\0ONE\0";
        let info = |kind: u32, items: u32| kind << 24 | items;
        let types: &[&[u32]] = &[
            &[0, info(kind::INT, 0), 8, 64],
            &[0, info(kind::TYPEDEF, 0), 1],
            &[0, info(kind::ARRAY, 0), 0, 2, 1, 4],
            &[0, info(kind::UNION, 1), 32, 13, 3, 0],
            &[1, info(kind::STRUCT, 0), 0],
            &[1, info(kind::STRUCT, 2), 40, 7, 2, 0, 0, 4, 64],
            &[0, info(kind::ENUM, 1), 4, 18, 1],
            &[7, info(kind::FUNCTION, 0), 0],
        ];
        let types = types.concat();
        let types_len = u32::try_from(4 * types.len()).unwrap();
        let header = [u32::from(MAGIC), 24, 0, types_len, types_len, 22];
        let words = header
            .iter()
            .chain(&types)
            .flat_map(|word| word.to_ne_bytes());
        words.chain(*strings).collect()
    }

    #[test]
    fn finds_offsets_sizes_and_constants() {
        let bytes = sample();
        let btf = Btf::parse(&bytes).unwrap();
        assert_eq!(
            btf.find(Lookup::Offset(&["outer.gone", "outer.list[2]"])),
            Some(24)
        );
        assert_eq!(btf.find(Lookup::Offset(&["outer.first[0]"])), None);
        assert_eq!(btf.find(Lookup::Size("outer.list")), Some(32));
        assert_eq!(btf.find(Lookup::Constant("ONE")), Some(1));
    }

    #[test]
    fn a_function_keeps_its_id_in_the_small_btf() {
        let (bytes, wanted) = (sample(), ["firs", "outer", "first"]);
        let functions = Btf::parse(&bytes).unwrap().functions(&wanted);
        assert_eq!(functions.0, [("first", 8)]);
        let small = functions.to_btf();
        assert_eq!(
            Btf::parse(&small).unwrap().functions(&wanted).0,
            functions.0
        );
    }

    #[test]
    fn damage_is_no_panic() {
        let bytes = sample();
        for index in 0..bytes.len() {
            assert!(Btf::parse(&bytes[..index]).is_none());
            for value in [2, 4, 0xff] {
                let mut damaged = bytes.clone();
                damaged[index] = value;
                if let Some(btf) = Btf::parse(&damaged) {
                    assert_eq!(btf.find(Lookup::Size("outer.gone")), None);
                }
            }
        }
    }
}
