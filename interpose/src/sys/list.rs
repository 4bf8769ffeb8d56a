//! A list that only grows, and takes no lock. Its values live for good.

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

struct Node<T: 'static> {
    value: &'static T,
    older: Option<&'static Node<T>>,
}

pub struct List<T: 'static>(AtomicPtr<Node<T>>);

impl<T: Sync> List<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// Inlined, so that the value is built in place: the thread's stack may be tiny.
    #[inline(always)]
    pub fn push(&self, value: T) -> &'static T {
        let value = &*Box::leak(Box::new(value));
        let node = Box::into_raw(Box::new(Node { value, older: None }));
        // SAFETY: the node is ours alone until the exchange succeeds, and none is ever freed.
        let _ = self.0.fetch_update(AcqRel, Acquire, |older| unsafe {
            (*node).older = older.as_ref();
            Some(node)
        });
        value
    }

    /// Newest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        // SAFETY: nodes are never freed.
        std::iter::successors(unsafe { self.0.load(Acquire).as_ref() }, |node| node.older).map(|node| node.value)
    }
}
