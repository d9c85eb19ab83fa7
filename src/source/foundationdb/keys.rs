//! The two system keys that hold a database's connection string and its cluster ID.

use serde::{Deserialize, Serialize};

use crate::value::Answer;

/// The raw values of `\xff/coordinators` and `\xff/clusterIdKey`, from one transaction.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keys {
    pub coordinators: String,
    pub cluster_id: Option<Vec<u8>>,
}

impl Keys {
    pub fn into_answer(self) -> Result<Answer, String> {
        // Eight bytes of protocol version, then two little-endian halves.
        let id = self.cluster_id.map(|bytes| match bytes.as_chunks() {
            ([_, high, low], []) => {
                Ok(format!("{:016x}{:016x}", u64::from_le_bytes(*high), u64::from_le_bytes(*low)))
            }
            _ => Err(format!("the database's cluster ID has {} bytes, not 24", bytes.len())),
        });
        Answer::from_foundationdb(&self.coordinators, id.transpose()?)
            .map_err(|error| format!("the database's answer does not parse: {error}"))
    }
}
