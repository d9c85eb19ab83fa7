//! Picking the objects out of documents and Lists while they are parsed, with no tree of the whole.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::object::{DumpedKind, DumpedObject, JsonText};

/// The fields that `check` reads, of any kind of object.
const WANTED: [&str; 7] = ["kind", "metadata", "spec", "status", "data", "binaryData", "immutable"];
const NO_OBJECT: &str = "it holds something that is no Kubernetes object; save it with -o yaml";

#[derive(Default)]
pub struct Dump {
    objects: Vec<DumpedObject>,
    /// The first error in the contents. It is stored and parsing goes on, so that an error from the
    /// parser always means bad syntax.
    fault: Option<String>,
}

impl Dump {
    pub fn into_objects(self) -> anyhow::Result<Vec<DumpedObject>> {
        match self.fault {
            Some(fault) => anyhow::bail!(fault),
            None if self.objects.iter().any(|object| object.kind.is_none()) => {
                anyhow::bail!(NO_OBJECT)
            }
            None => Ok(self.objects),
        }
    }

    fn refuse(&mut self, fault: impl fmt::Display) {
        self.fault.get_or_insert_with(|| fault.to_string());
    }

    fn add(&mut self, Fields { mut wanted, items, .. }: Fields) {
        let kind = wanted.remove("kind");
        let Ok(kind) = kind.map(|kind| serde_json::from_str::<String>(&kind.0)).transpose() else {
            return self.refuse(NO_OBJECT);
        };
        match (kind.as_deref(), items) {
            (Some(list), Some(mut items)) => {
                // The API server's own lists name the kind once, for all their items.
                if let Some(kind) = list.strip_suffix("List").filter(|kind| !kind.is_empty()) {
                    items.objects.retain_mut(|item| {
                        item.kind = item.kind.or(DumpedKind::named(kind));
                        item.kind.is_some()
                    });
                }
                self.extend([items]);
            }
            (Some(other), _) if DumpedKind::named(other).is_none() => {}
            (kind, _) => {
                match (DumpedObject::new(kind.and_then(DumpedKind::named), wanted), kind) {
                    (Ok(Some(object)), _) => self.objects.push(object),
                    (Ok(None), Some(kind)) => self.refuse(format_args!("a {kind} has no name")),
                    (Ok(None), None) => self.refuse(NO_OBJECT),
                    (Err(error), _) => self.refuse(format_args!("{error:#}")),
                }
            }
        }
    }
}

impl Extend<Self> for Dump {
    fn extend<I: IntoIterator<Item = Self>>(&mut self, dumps: I) {
        for Self { mut objects, fault } in dumps {
            self.fault = self.fault.take().or(fault);
            if self.objects.is_empty() {
                self.objects = objects;
            } else {
                self.objects.append(&mut objects);
            }
        }
    }
}

/// The fields of an object or a List. `kind` may come last, so the fields of every wanted kind are
/// kept until the end.
#[derive(Default)]
struct Fields {
    seen: Vec<String>,
    wanted: BTreeMap<&'static str, JsonText>,
    items: Option<Dump>,
}

impl<'de> Deserialize<'de> for Dump {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut dump = Self::default();
        (&mut dump).deserialize(deserializer)?;
        Ok(dump)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Dump {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! refuse_scalars {
    ($($visit:ident($scalar:ty)),*) => {$(
        fn $visit<E: Error>(self, _: $scalar) -> Result<(), E> {
            self.refuse(NO_OBJECT);
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for &mut Dump {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a Kubernetes object")
    }

    refuse_scalars![
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    ];

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut fields = Fields::default();
        while let Some(key) = map.next_key::<String>()? {
            // kubectl prints `apiVersion` first, so a second one starts a dump appended to the
            // first.
            if key == "apiVersion" && fields.seen.first() == Some(&key) {
                self.add(std::mem::take(&mut fields));
            }
            let is_repeated = fields.seen.contains(&key);
            match &*key {
                "apiVersion" => drop(map.next_value::<IgnoredAny>()?),
                "items" => map.next_value_seed(fields.items.get_or_insert_default())?,
                key if let Some(key) = WANTED.into_iter().find(|wanted| *wanted == key) => {
                    fields.wanted.insert(key, map.next_value()?);
                }
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            }
            if is_repeated {
                self.refuse(format_args!(
                    "an object has `{key}` twice; put a line of --- between two dumps"
                ));
            } else {
                fields.seen.push(key);
            }
        }
        self.add(fields);
        Ok(())
    }
}
