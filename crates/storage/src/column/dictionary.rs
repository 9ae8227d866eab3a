//! Finding the distinct values of a column, and the dictionary that all batches of a write share.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use hashbrown::hash_table::{Entry, HashTable};
use parking_lot::Mutex;

use super::{Spans, bounds};

/// The distinct values of a column, each given by a row that holds it.
#[derive(Default)]
pub struct Distinct {
    /// For each row, a position in `rows`.
    pub ids: Vec<u32>,
    pub rows: Vec<u32>,
}

impl Distinct {
    /// `None` if there are more than `limit` values.
    pub fn of_ints(values: &[i64], limit: usize) -> Option<Self> {
        let (low, high) = bounds(values);
        let range = high.abs_diff(low);
        if range > (2 * values.len() as u64).clamp(1 << 8, 1 << 16) {
            return Self::by_hash(values.len(), limit, |row| values[row]);
        }
        // A narrow range needs no hashing: a table indexed by value holds a row, and then an id.
        let mut table = vec![u32::MAX; range as usize + 1];
        for (row, &value) in values.iter().enumerate() {
            table[(value - low) as usize] = row as u32;
        }
        let mut rows = Vec::new();
        for slot in table.iter_mut().filter(|slot| **slot != u32::MAX) {
            rows.push(std::mem::replace(slot, rows.len() as u32));
        }
        (rows.len() <= limit)
            .then(|| Self { ids: values.iter().map(|&value| table[(value - low) as usize]).collect(), rows })
    }

    /// `None` if there are more than `limit` values.
    pub fn of_bytes(values: &Spans, limit: usize) -> Option<Self> {
        Self::by_hash(values.len(), limit, |row| values.get_in_turn(row))
    }

    pub fn all_ints(values: &[i64]) -> Self {
        Self::of_ints(values, usize::MAX).unwrap_or_default()
    }

    pub fn all_bytes(values: &Spans) -> Self {
        Self::of_bytes(values, usize::MAX).unwrap_or_default()
    }

    fn by_hash<K: Hash + Eq + Copy>(length: usize, limit: usize, key: impl Fn(usize) -> K) -> Option<Self> {
        let hasher = FixedState::default();
        let mut table = HashTable::<(K, u32)>::new();
        let (mut ids, mut rows) = (Vec::with_capacity(length), Vec::new());
        // By the birthday bound, `limit` values would repeat about 16 times in this many rows.
        let checkpoint = if limit < length { (32 * limit).isqrt().max(256) } else { usize::MAX };
        for row in 0..length {
            if row == checkpoint && row - rows.len() < 4 && Self::is_spread(length, checkpoint, &key) {
                return None;
            }
            let value = key(row);
            ids.push(
                match table.entry(hasher.hash_one(value), |known| known.0 == value, |known| hasher.hash_one(known.0)) {
                    Entry::Occupied(known) => known.get().1,
                    Entry::Vacant(_) if rows.len() >= limit => return None,
                    Entry::Vacant(slot) => {
                        rows.push(row as u32);
                        slot.insert((value, rows.len() as u32 - 1)).get().1
                    }
                },
            );
        }
        Some(Self { ids, rows })
    }

    /// Whether values from all over the column hardly repeat either. Its first rows alone may be one turn of a cycle.
    fn is_spread<K: Hash + Eq>(length: usize, samples: usize, key: impl Fn(usize) -> K) -> bool {
        let mut random = fastrand::Rng::with_seed(0);
        let rows: hashbrown::HashSet<_> = (0..samples).map(|_| random.usize(..length)).collect();
        rows.len() - rows.iter().map(|&row| key(row)).collect::<hashbrown::HashSet<_>>().len() < 4
    }
}

/// The most values, and bytes of values, that a shared dictionary takes.
pub(super) const MAX_ENTRIES: usize = 1 << 13;
const MAX_BYTES: usize = 1 << 17;

/// Gives each string of a low-cardinality column one code for a whole write. A code never changes.
#[derive(Default)]
pub(super) struct Dictionary(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    codes: HashMap<Box<[u8]>, u32>,
    bytes: usize,
    full: bool,
    listed: std::sync::Arc<Spans>,
}

impl Dictionary {
    pub fn is_full(&self) -> bool {
        self.0.lock().full
    }

    /// The code of each value, or `None` from the moment that they no longer fit.
    pub fn codes(&self, values: &Spans) -> Option<Vec<i64>> {
        let entries = &mut *self.0.lock();
        let code = |value: &[u8]| {
            let next = entries.codes.len();
            if let Some(&code) = entries.codes.get(value) {
                return Some(code.into());
            }
            entries.bytes += value.len();
            entries.full |= next >= MAX_ENTRIES || entries.bytes > MAX_BYTES;
            (!entries.full).then(|| i64::from(*entries.codes.entry(value.into()).or_insert(next as u32)))
        };
        values.iter().map(code).collect()
    }

    /// The values so far, by code.
    pub fn values(&self) -> std::sync::Arc<Spans> {
        let entries = &mut *self.0.lock();
        if entries.listed.len() < entries.codes.len() {
            let mut by_code = vec![&[][..]; entries.codes.len()];
            entries.codes.iter().for_each(|(value, &code)| by_code[code as usize] = value);
            entries.listed = std::sync::Arc::new(by_code.into_iter().collect());
        }
        entries.listed.clone()
    }
}
