//! A first pass that builds nothing, and refuses what would be misread or would exhaust memory.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, Visitor};

use super::diagnose::{ALIAS_BOMB, TAG};

/// How far aliases may expand a text, counting one for each node and each byte of a string.
pub fn allowance(text: &str) -> Cell<usize> {
    Cell::new(text.len().saturating_mul(4).saturating_add(200_000))
}

#[derive(Clone, Copy)]
pub struct Vet<'a> {
    allowance: &'a Cell<usize>,
    /// When the node is a key: the keys before it.
    siblings: Option<&'a Cell<HashSet<String>>>,
}

impl<'a> Vet<'a> {
    pub fn new(allowance: &'a Cell<usize>) -> Self {
        Self { allowance, siblings: None }
    }

    fn spend<E: Error>(self, bytes: usize) -> Result<(), E> {
        let left = self.allowance.get().checked_sub(bytes + 1);
        self.allowance.set(left.ok_or_else(|| E::custom(ALIAS_BOMB))?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Vet<'_> {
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

impl<'de> Visitor<'de> for Vet<'_> {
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
        while items.next_element_seed(Vet::new(self.allowance))?.is_some() {}
        self.spend(0)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let keys = Cell::default();
        let key = Vet { allowance: self.allowance, siblings: Some(&keys) };
        while entries.next_key_seed(key)?.is_some() {
            entries.next_value_seed(Vet::new(self.allowance))?;
        }
        self.spend(0)
    }

    /// `oracle: ! grep x f` would otherwise lose its `!`, and mean the opposite.
    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<(), A::Error> {
        Err(A::Error::custom(TAG))
    }
}
