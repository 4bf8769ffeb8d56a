//! A lock that never allocates, and that a signal handler cannot deadlock on.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::arch;

const WAITERS: u32 = 1 << 31;
const SPINS: u32 = 100;
const PATIENT_NAPS: u32 = 1000;

pub struct Lock<T> {
    /// 0, or the holder's token and perhaps [`WAITERS`].
    word: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the word lets one thread at a time reach the value.
unsafe impl<T: Send> Sync for Lock<T> {}

/// Differs between threads, whose descriptors are pages apart, and is the same in a forked child.
fn token() -> u32 {
    (arch::thread_pointer() >> 12) as u32 & !WAITERS | 1 << 30
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { word: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.word.compare_exchange(0, token(), Acquire, Relaxed).ok().map(|_| Guard(self))
    }

    /// Returns `None` if this thread holds the lock already: a signal has interrupted it.
    #[inline]
    pub fn lock(&self) -> Option<Guard<'_, T>> {
        self.try_lock().or_else(|| self.lock_contended())
    }

    pub fn is_held_by_this_thread(&self) -> bool {
        self.word.load(Relaxed) & !WAITERS == token()
    }

    /// For a process's last moments, when the holder may be a thread that is stopped for good or was left behind by a fork.
    pub fn lock_unless_stuck(&self) -> Option<Guard<'_, T>> {
        let nap = libc::timespec { tv_sec: 0, tv_nsec: 200_000 };
        let is_others = || Some(self.word.load(Relaxed)).filter(|word| word & !WAITERS != token());
        self.try_lock().or_else(|| {
            (0..PATIENT_NAPS).map_while(|_| is_others()).find_map(|_| {
                super::wait(&AtomicU32::new(0), 0, Some(&nap));
                self.try_lock()
            })
        })
    }

    #[cold]
    fn lock_contended(&self) -> Option<Guard<'_, T>> {
        let mut spins = 0;
        loop {
            let word = self.word.load(Relaxed);
            if word & !WAITERS == token() {
                return None;
            } else if word == 0 {
                // After a sleep there may be other sleepers, whom our unlock must wake.
                let ours = if spins < SPINS { token() } else { token() | WAITERS };
                if self.word.compare_exchange(0, ours, Acquire, Relaxed).is_ok() {
                    return Some(Guard(self));
                }
            } else if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else if self.word.compare_exchange(word, word | WAITERS, Relaxed, Relaxed).is_ok() {
                super::wait(&self.word, word | WAITERS, None);
            }
        }
    }

    /// Replaces the value and frees the lock, whoever held it.
    ///
    /// # Safety
    /// No guard will be used again: this is a forked child, where the other threads are gone.
    pub unsafe fn reset(&self, value: T) {
        // SAFETY: nobody else can reach the value. The old one may be half changed, so it is not dropped.
        unsafe { self.value.get().write(value) };
        self.word.store(0, Release);
    }
}

pub struct Guard<'a, T>(&'a Lock<T>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: we hold the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: we hold the lock.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        if self.0.word.swap(0, Release) & WAITERS != 0 {
            super::wake(&self.0.word, 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excludes_other_threads() {
        let lock = Lock::new(0);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..20_000).for_each(|_| *lock.lock().unwrap() += 1));
            }
        });
        assert_eq!(*lock.lock().unwrap(), 80_000);
    }

    #[test]
    fn its_holder_is_refused_instead_of_deadlocked() {
        let lock = Lock::new(());
        let _held = lock.lock().unwrap();
        assert!(lock.lock().is_none());
    }
}
