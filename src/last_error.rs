//! The latest error on this thread that involved no other rank, such as one of binning or prediction.
//!
//! A library cannot see `main` return an error. But if a rank's handle is dropped after one, with no call between,
//! that error is what ranks that still wait for it need to hear.

use std::cell::RefCell;

use crate::Error;

thread_local!(static LAST: RefCell<Option<String>> = const { RefCell::new(None) });

pub(crate) fn note(error: &Error) {
    set(Some(error.to_string()));
}

/// For a thread that has gone on.
pub(crate) fn clear() {
    set(None);
}

pub(crate) fn get() -> Option<String> {
    LAST.try_with(|last| last.borrow().clone()).unwrap_or_default()
}

fn set(text: Option<String>) {
    // A thread that is ending may have dropped it already.
    _ = LAST.try_with(|last| last.replace(text));
}
