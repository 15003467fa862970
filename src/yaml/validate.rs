//! Checks a YAML document before it is deserialized, without building any value.
//!
//! It refuses tags and repeated keys, which would be misread, and aliases that would exhaust
//! memory.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, Visitor};

use super::diagnose::{ALIAS_BOMB, TAG};

/// The size that aliases may expand a text to, counting one for each node and each byte of a
/// string.
pub fn size_budget(text: &str) -> Cell<usize> {
    Cell::new(text.len().saturating_mul(4).saturating_add(200_000))
}

/// A serde visitor that checks one YAML node and everything inside it.
#[derive(Clone, Copy)]
pub struct Validator<'a> {
    size_budget: &'a Cell<usize>,
    /// If the node is a key, the earlier keys of the same map.
    siblings: Option<&'a Cell<HashSet<String>>>,
}

impl<'a> Validator<'a> {
    pub fn new(size_budget: &'a Cell<usize>) -> Self {
        Self { size_budget, siblings: None }
    }

    fn spend<E: Error>(self, bytes: usize) -> Result<(), E> {
        let left = self.size_budget.get().checked_sub(bytes + 1);
        self.size_budget.set(left.ok_or_else(|| E::custom(ALIAS_BOMB))?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Validator<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, node: D) -> Result<(), D::Error> {
        node.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?))*) => {$(
        fn $method<E: Error>(self $(, _: $value)?) -> Result<(), E> {
            self.spend(0)
        }
    )*};
}

impl<'de> Visitor<'de> for Validator<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("YAML")
    }

    accept! {
        visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_i128(i128) visit_u128(u128)
        visit_f64(f64) visit_unit() visit_none()
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        if let Some(siblings) = self.siblings {
            let mut keys = siblings.take();
            if !keys.insert(text.to_owned()) {
                let key = crate::text::one_line(text, 60);
                return Err(E::custom(format!("the key `{key}` is stated twice; keep one")));
            }
            siblings.set(keys);
        }
        self.spend(text.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Validator::new(self.size_budget))?.is_some() {}
        self.spend(0)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let keys = Cell::default();
        let key = Validator { size_budget: self.size_budget, siblings: Some(&keys) };
        while entries.next_key_seed(key)?.is_some() {
            entries.next_value_seed(Validator::new(self.size_budget))?;
        }
        self.spend(0)
    }

    /// Refuses a tag. `oracle: ! grep x f` would otherwise lose its `!` and mean the opposite.
    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<(), A::Error> {
        Err(A::Error::custom(TAG))
    }
}
