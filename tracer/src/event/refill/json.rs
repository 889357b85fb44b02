//! Steps through compact JSON. It reads keys, digits and strings without escapes, and leaves every
//! other value to `serde_json`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::de::DeserializeOwned;

/// A value that can take a new one from JSON. Both methods give `None` where serde might not agree.
pub trait Refill {
    fn refill(&mut self, json: &mut Json) -> Option<()>;

    /// Its key is not in the object.
    fn leave_out(&mut self) -> Option<()> {
        None
    }
}

pub struct Json<'a> {
    rest: &'a str,
    /// It has no escape and no control character, so a string is what stands between its quotes.
    is_plain: bool,
}

/// One pass over the fields of a struct. Keys that are out of order take further passes, and the last
/// one is for the fields that had no key.
pub struct Members<'j, 'a> {
    json: &'j mut Json<'a>,
    /// One bit for each field that has had its key.
    seen: u64,
    field: u64,
    is_last_pass: bool,
}

impl<'a> Json<'a> {
    pub fn new(text: &'a str) -> Self {
        // A search with an early exit would not become a vector loop.
        let least = text.bytes().fold(u8::MAX, u8::min);
        Self {
            rest: text,
            is_plain: least >= b' ' && memchr::memchr(b'\\', text.as_bytes()).is_none(),
        }
    }

    pub fn rest(&self) -> &'a str {
        self.rest
    }

    #[inline]
    fn skip(&mut self, text: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(text)?;
        Some(())
    }

    pub fn parse<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        let value = values.next()?.ok()?;
        self.rest = self.rest.get(values.byte_offset()..)?;
        Some(value)
    }

    pub fn plain_string(&mut self) -> Option<&'a str> {
        let text = self.rest.strip_prefix('"')?;
        let (string, rest) = text.split_at_checked(memchr::memchr(b'"', text.as_bytes())?)?;
        if !self.is_plain && !Self::new(string).is_plain {
            return None;
        }
        self.rest = rest.get(1..)?;
        Some(string)
    }

    /// One of up to 19 digits, which can't overflow.
    fn number(&mut self) -> Option<u64> {
        let (mut number, mut length) = (0, 0);
        for byte in self.rest.bytes().take(19).take_while(u8::is_ascii_digit) {
            number = 10 * number + u64::from(byte - b'0');
            length += 1;
        }
        let is_valid = length == 1 || length > 1 && !self.rest.starts_with('0');
        self.rest = self.rest.get(length..)?;
        is_valid.then_some(number)
    }

    pub fn array(&mut self, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.skip("[")?;
        let mut separator = "";
        while self.skip("]").is_none() {
            self.skip(std::mem::replace(&mut separator, ","))?;
            self.skip(" ");
            item(self)?;
        }
        Some(())
    }

    /// `pass` offers each field of a struct, always in the same order.
    #[inline]
    pub fn object(&mut self, mut pass: impl FnMut(&mut Members) -> Option<()>) -> Option<()> {
        self.skip("{")?;
        let mut members = Members {
            json: self,
            seen: 0,
            field: 1,
            is_last_pass: false,
        };
        while !members.is_last_pass {
            let before = members.seen;
            (members.field, members.is_last_pass) = (1, members.json.skip("}").is_some());
            pass(&mut members)?;
            if members.seen == before && !members.is_last_pass {
                return None;
            }
        }
        Some(())
    }
}

impl Members<'_, '_> {
    /// `key` has its quotes and its colon.
    #[expect(
        clippy::inline_always,
        reason = "a key of known length needs no call to compare"
    )]
    #[inline(always)]
    pub fn field(&mut self, key: &str, value: &mut impl Refill) -> Option<()> {
        self.field <<= 1;
        if self.has_last_field() {
            Some(())
        } else if self.is_last_pass {
            value.leave_out()
        } else if self.json.skip(key).is_some() {
            self.take(value)
        } else {
            Some(())
        }
    }

    pub fn has_last_field(&self) -> bool {
        self.seen & self.field != 0
    }

    /// Python's `json` puts a space after each colon and comma.
    fn take(&mut self, value: &mut impl Refill) -> Option<()> {
        let json = &mut *self.json;
        self.seen |= self.field;
        json.skip(" ");
        value.refill(json)?;
        if json.skip(",").is_none() {
            return json.rest.starts_with('}').then_some(());
        }
        json.skip(" ");
        json.rest.starts_with('"').then_some(())
    }
}

impl<T: Refill + DeserializeOwned> Refill for Option<T> {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        match self {
            Some(old) => old.refill(json),
            None => json.parse().map(|new| *self = Some(new)),
        }
    }

    fn leave_out(&mut self) -> Option<()> {
        *self = None;
        Some(())
    }
}

impl Refill for String {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        match json.plain_string() {
            Some(text) => text.clone_into(self),
            None => *self = json.parse()?,
        }
        Some(())
    }
}

impl Refill for u64 {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        json.number().map(|number| *self = number)
    }
}

impl Refill for u32 {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        *self = json.number()?.try_into().ok()?;
        Some(())
    }
}

/// For serde, `-0` is a fraction.
impl Refill for i64 {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        *self = match json.skip("-") {
            Some(()) => -i64::try_from(json.number().filter(|&it| it > 0)?).ok()?,
            None => json.number()?.try_into().ok()?,
        };
        Some(())
    }
}

impl Refill for Timestamp {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        *self = json.plain_string()?.parse().ok()?;
        Some(())
    }
}

impl<T: Ord + DeserializeOwned> Refill for BTreeSet<T> {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        if !self.is_empty() || json.skip("[]").is_none() {
            *self = json.parse()?;
        }
        Some(())
    }
}

/// It mostly has the same keys as before.
impl Refill for BTreeMap<String, String> {
    fn refill(&mut self, json: &mut Json) -> Option<()> {
        let (start, mut opening) = (json.rest, "{");
        let has_same_keys = self.iter_mut().try_for_each(|(key, value)| {
            json.skip(std::mem::replace(&mut opening, ","))?;
            json.plain_string().filter(|it| it == key)?;
            json.skip(":")?;
            value.refill(json)
        });
        if self.is_empty() || has_same_keys.and_then(|()| json.skip("}")).is_none() {
            json.rest = start;
            *self = json.parse()?;
        }
        Some(())
    }

    fn leave_out(&mut self) -> Option<()> {
        if !self.is_empty() {
            self.clear();
        }
        Some(())
    }
}
