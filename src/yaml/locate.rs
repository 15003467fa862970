//! Finds the line of a key in a YAML text.
//!
//! The parser reports positions only in errors, so the search raises an error at the key on
//! purpose.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The line of a dotted path of keys and list positions, such as `permissions.allow.2`, in a text
/// that parses. Where the path ends early, the line of the last value on it.
pub fn line_of(text: &str, path: &str) -> Option<usize> {
    let steps: Vec<&str> = path.split('.').collect();
    let error = PathSeeker(&steps).deserialize(super::first_document(text).ok()?).err()?;
    Some(error.location()?.line())
}

/// A visitor that follows a path. It fails at the end of the path, or at the first value that it
/// cannot enter.
struct PathSeeker<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for PathSeeker<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, node: D) -> Result<(), D::Error> {
        node.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for PathSeeker<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        if let [step, rest @ ..] = self.0 {
            while let Some(found) =
                entries.next_key_seed(KeyMatcher { step, last: rest.is_empty() })?
            {
                if found {
                    entries.next_value_seed(PathSeeker(rest))?;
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
            items.next_element_seed(PathSeeker(rest))?;
        }
        Err(A::Error::custom("here"))
    }
}

/// A visitor that tests whether a key equals `step`, and fails on a match if the step is the `last`
/// one.
struct KeyMatcher<'a> {
    step: &'a str,
    last: bool,
}

impl<'de> DeserializeSeed<'de> for KeyMatcher<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, node: D) -> Result<bool, D::Error> {
        node.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyMatcher<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<bool, E> {
        if self.last && key == self.step { Err(E::custom("here")) } else { Ok(key == self.step) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dotted_path_gives_the_line_of_its_key_or_item() {
        let text = "name: x\npermissions:\n  allow:\n    - Read\n    - Edit\n";
        for (path, line) in
            [("name", 1), ("permissions", 2), ("permissions.allow", 3), ("permissions.allow.1", 5)]
        {
            assert_eq!(line_of(text, path), Some(line), "{path}");
        }
    }
}
