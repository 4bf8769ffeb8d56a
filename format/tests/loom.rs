//! Models of the ring's protocol, explored in every interleaving. `scripts/test` runs them with `--cfg loom`.

#![cfg(loom)]

use cutrace_format::ring::{Control, Phase, Ring};
use loom::sync::Arc;
use loom::sync::atomic::{AtomicU32, Ordering::Relaxed};
use loom::thread;

/// A ring whose chunks are two words, which a whole chunk has equal.
struct Model {
    control: Control,
    states: Vec<AtomicU32>,
    chunks: Vec<[AtomicU32; 2]>,
}

impl Model {
    fn new(slots: usize) -> Arc<Self> {
        let word = || AtomicU32::new(0);
        Arc::new(Self {
            control: Control::default(),
            states: (0..slots).map(|_| word()).collect(),
            chunks: (0..slots).map(|_| [word(), word()]).collect(),
        })
    }

    fn ring(&self) -> Ring<'_> {
        Ring { control: &self.control, states: &self.states }
    }

    /// Claims a slot as a writer does.
    fn claim(&self) -> Option<u32> {
        let ring = self.ring();
        ring.claim_free()
            .or_else(|| ring.claim_new(self.states.len() as u32, 0, |_| true))
            .or_else(|| ring.claim_oldest())
    }

    fn fill(&self, slot: u32, value: u32) {
        self.chunks[slot as usize].iter().for_each(|word| word.store(value, Relaxed));
    }

    fn write_chunk(&self, value: u32) {
        let slot = self.claim().unwrap();
        self.fill(slot, value);
        self.ring().seal(slot);
    }

    /// Stores a sealed slot as the collector does.
    fn drain(&self, slot: u32) -> Option<[u32; 2]> {
        let state = Some(self.ring().state(slot)).filter(|state| state.phase() == Phase::Sealed)?;
        let copy = self.chunks[slot as usize].each_ref().map(|word| word.load(Relaxed));
        self.ring().is_unchanged(slot, state).then(|| self.ring().release(slot, state))?;
        Some(copy)
    }
}

fn spawn<R: 'static>(model: &Arc<Model>, action: impl FnOnce(&Model) -> R + 'static) -> thread::JoinHandle<R> {
    let model = model.clone();
    thread::spawn(move || action(&model))
}

#[test]
fn the_collector_never_keeps_a_torn_chunk() {
    loom::model(|| {
        let model = Model::new(1);
        model.write_chunk(1);
        let collector = spawn(&model, |model| model.drain(0));
        if let Some(slot) = model.claim() {
            model.fill(slot, 2);
            model.ring().seal(slot);
        }
        assert!(matches!(collector.join().unwrap(), None | Some([1, 1] | [2, 2])));
    });
}

#[test]
fn a_chunk_is_freed_only_once_it_is_stored() {
    loom::model(|| {
        let model = Model::new(1);
        model.write_chunk(1);
        let collector = spawn(&model, |model| model.drain(0));
        let overwritten = model.ring().claim_oldest().inspect(|slot| {
            model.fill(*slot, 2);
            model.ring().seal(*slot);
        });
        let newest = if overwritten.is_some() { [2, 2] } else { [1, 1] };
        assert!(collector.join().unwrap() == Some(newest) || model.ring().state(0).phase() == Phase::Sealed);
    });
}

#[test]
fn two_writers_never_get_one_slot() {
    loom::model(|| {
        let model = Model::new(2);
        model.write_chunk(1);
        let other = spawn(&model, Model::claim);
        let (own, other) = (model.claim(), other.join().unwrap());
        assert!(own != other, "{own:?}");
    });
}

#[test]
fn records_are_never_overwritten() {
    loom::model(|| {
        let model = Model::new(2);
        let records = spawn(&model, |model| model.ring().claim_pinned(0, |_| true));
        model.write_chunk(1);
        let (next, pinned) = (model.claim(), records.join().unwrap());
        assert!(pinned.is_none_or(|slot| next != Some(slot) && model.ring().state(slot).phase() == Phase::Pinned));
    });
}

#[test]
fn nothing_is_claimed_past_where_the_file_is_cut() {
    loom::model(|| {
        let model = Model::new(3);
        let writer = spawn(&model, Model::claim);
        let remaining = model.ring().shrink(0);
        assert!(writer.join().unwrap().is_none_or(|slot| slot < remaining));
    });
}
