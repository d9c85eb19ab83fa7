//! Picking the objects out of documents and Lists while they are parsed, with no tree of the whole.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

use super::{
    compact::Compact,
    object::{Kind, Object},
};

const BODY: [&str; 5] = ["spec", "status", "data", "binaryData", "immutable"];
const NO_OBJECT: &str = "it holds something that is no Kubernetes object; save it with -o yaml";

#[derive(Default)]
pub struct Dump {
    objects: Vec<Object>,
    /// The first. It does not stop the parser, whose own errors then mean only wrong syntax.
    fault: Option<String>,
}

impl Dump {
    pub fn into_objects(self) -> anyhow::Result<Vec<Object>> {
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

    fn add(&mut self, Fields { kind, metadata, body, items, .. }: Fields) {
        let Ok(kind) = kind.map(|kind| serde_json::from_slice::<String>(&kind.json)).transpose()
        else {
            return self.refuse(NO_OBJECT);
        };
        match (kind.as_deref(), items) {
            (Some(list), Some(mut items)) => {
                // The API server's own lists name the kind once, for all their items.
                if let Some(kind) = list.strip_suffix("List").filter(|kind| !kind.is_empty()) {
                    items.objects.retain_mut(|item| {
                        item.kind = item.kind.or(Kind::named(kind));
                        item.kind.is_some()
                    });
                }
                self.extend([items]);
            }
            (Some(other), _) if Kind::named(other).is_none() => {}
            (kind, _) => match (Object::new(kind.and_then(Kind::named), metadata, body), kind) {
                (Some(object), _) => self.objects.push(object),
                (None, Some(kind)) => self.refuse(format_args!("a {kind} has no name")),
                (None, None) => self.refuse(NO_OBJECT),
            },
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

/// An object or a List. Its kind may come last, so what is needed of any kind is kept till then.
#[derive(Default)]
struct Fields {
    seen: Vec<String>,
    kind: Option<Compact>,
    metadata: Compact,
    body: Compact,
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
            // kubectl puts apiVersion first, so that is where the next of two appended dumps begins.
            if key == "apiVersion" && fields.seen.first() == Some(&key) {
                self.add(std::mem::take(&mut fields));
            }
            let is_repeated = fields.seen.contains(&key);
            match &*key {
                "apiVersion" => drop(map.next_value::<IgnoredAny>()?),
                "kind" => map.next_value_seed(fields.kind.insert(Compact::default()))?,
                "metadata" => map.next_value_seed(&mut fields.metadata)?,
                "items" => map.next_value_seed(fields.items.get_or_insert_default())?,
                key if BODY.contains(&key) => {
                    fields.body.key(key)?;
                    map.next_value_seed(&mut fields.body)?;
                    fields.body.json.push(b',');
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
