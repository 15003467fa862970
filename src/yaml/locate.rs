//! The line of a key. The parser tells positions only in errors, so this fails on purpose there.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The line of a dotted path of keys and list positions, such as `permissions.allow.2`, in a text
/// that parses. Where the path ends early, the line of the last value on it.
pub fn line_of(text: &str, path: &str) -> Option<usize> {
    let steps: Vec<&str> = path.split('.').collect();
    let error = Seek(&steps).deserialize(super::first_document(text).ok()?).err()?;
    Some(error.location()?.line())
}

/// Fails at the end of the path, or at the first value that it cannot enter.
struct Seek<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, node: D) -> Result<(), D::Error> {
        node.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        if let [step, rest @ ..] = self.0 {
            while let Some(found) = entries.next_key_seed(Key { step, last: rest.is_empty() })? {
                if found {
                    entries.next_value_seed(Seek(rest))?;
                } else {
                    entries.next_value::<IgnoredAny>()?;
                }
            }
        }
        Err(A::Error::custom("here"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if let [step, rest @ ..] = self.0
            && let Ok(position) = step.parse::<usize>()
        {
            for _ in 0..position {
                items.next_element::<IgnoredAny>()?;
            }
            items.next_element_seed(Seek(rest))?;
        }
        Err(A::Error::custom("here"))
    }
}

/// Says whether a key is `step`, and fails there if it is the `last` one.
struct Key<'a> {
    step: &'a str,
    last: bool,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, node: D) -> Result<bool, D::Error> {
        node.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<bool, E> {
        if self.last && key == self.step { Err(E::custom("here")) } else { Ok(key == self.step) }
    }
}
