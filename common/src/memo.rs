//! Caches values in memory, so that a run computes each once.

use std::collections::HashMap;
use std::hash::Hash;

use parking_lot::RwLock;

use crate::Result;

/// A cache that threads share. Two may compute the same value, which is cheaper than waiting.
pub struct Memo<K, V>(RwLock<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, compute: impl FnOnce() -> Result<V>) -> Result<V> {
        match self.lookup(&key) {
            Some(known) => Ok(known),
            None => Ok(self.insert(key, compute()?)),
        }
    }

    pub fn lookup(&self, key: &K) -> Option<V> {
        self.0.read().get(key).cloned()
    }

    pub fn keys(&self) -> Vec<K>
    where
        K: Clone,
    {
        self.0.read().keys().cloned().collect()
    }

    pub fn insert(&self, key: K, value: V) -> V {
        self.0.write().insert(key, value.clone());
        value
    }
}
