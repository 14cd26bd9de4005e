//! Answers that a run works out once.

use std::collections::HashMap;
use std::hash::Hash;

use parking_lot::RwLock;

use crate::Result;

/// Two threads may both work a value out, which is cheaper than making one wait.
pub struct Memo<K, V>(RwLock<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, work_out: impl FnOnce() -> Result<V>) -> Result<V> {
        match self.known(&key) {
            Some(known) => Ok(known),
            None => Ok(self.remember(key, work_out()?)),
        }
    }

    pub fn known(&self, key: &K) -> Option<V> {
        self.0.read().get(key).cloned()
    }

    pub fn remember(&self, key: K, value: V) -> V {
        self.0.write().insert(key, value.clone());
        value
    }
}
