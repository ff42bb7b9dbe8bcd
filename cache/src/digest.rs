//! Names for values that hold secrets.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// Half of a value's SHA-256. It is the same in every run, and does not show the value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest([u8; 16]);

struct Digester(Sha256);

impl Digest {
    /// The digest of all that a value's `Hash` covers.
    pub fn of(value: &impl Hash) -> Self {
        let mut digester = Digester(Sha256::new());
        value.hash(&mut digester);
        digester.digest()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Digester {
    fn digest(&self) -> Digest {
        Digest(self.0.clone().finalize().first_chunk().copied().unwrap_or_default())
    }
}

impl Hasher for Digester {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        u128::from_be_bytes(self.digest().0) as u64
    }
}
