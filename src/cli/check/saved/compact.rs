//! A YAML or JSON value as compact JSON text, which takes a small part of the memory of a tree.

use std::fmt;

use serde::{
    Deserializer, Serialize,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

#[derive(Default)]
pub struct Compact {
    pub json: Vec<u8>,
    /// How many scalars, lists and maps it holds, which is what a tree of it would cost.
    pub values: usize,
}

impl Compact {
    pub fn key<E: Error>(&mut self, key: &str) -> Result<(), E> {
        serde_json::to_writer(&mut self.json, key).map_err(E::custom)?;
        self.json.push(b':');
        Ok(())
    }

    fn scalar<E: Error>(&mut self, value: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(&mut self.json, &value).map_err(E::custom)
    }

    fn close(&mut self, bracket: u8) {
        self.json.pop_if(|last| *last == b',');
        self.json.push(bracket);
    }
}

/// Appends one value.
impl<'de> DeserializeSeed<'de> for &mut Compact {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.values += 1;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Compact {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.json.push(b'[');
        while items.next_element_seed(&mut *self)?.is_some() {
            self.json.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.json.push(b'{');
        while let Some(key) = fields.next_key::<String>()? {
            self.key(&key)?;
            fields.next_value_seed(&mut *self)?;
            self.json.push(b',');
        }
        self.close(b'}');
        Ok(())
    }
}
