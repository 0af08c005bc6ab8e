//! The messages of one sender that came before they were asked for. Credits bound their number.

use std::collections::BTreeMap;

use super::tag::Tag;

#[derive(Default)]
pub(super) struct Early {
    /// By the tag that a receive would take them with, and then in the order of their coming.
    messages: BTreeMap<(Tag, u64), (Tag, Vec<u8>)>,
    arrivals: u64,
    exclusive: usize,
}

impl Early {
    pub(super) fn keep(&mut self, tag: Tag, bytes: Vec<u8>) {
        self.arrivals += 1;
        self.exclusive += usize::from(tag.is_exclusive());
        self.messages.insert((tag.exclusive(), self.arrivals), (tag, bytes));
    }

    pub(super) fn take(&mut self, wanted: Tag) -> Option<Vec<u8>> {
        let key = *self.messages.range((wanted.exclusive(), 0)..=(wanted.exclusive(), u64::MAX)).next()?.0;
        let (tag, bytes) = self.messages.remove(&key)?;
        self.exclusive -= usize::from(tag.is_exclusive());
        Some(bytes)
    }

    pub(super) fn exclusive_header(&self) -> Option<&[u8]> {
        let mut messages = (self.exclusive > 0).then(|| self.messages.values())?;
        messages.find(|(tag, _)| tag.is_exclusive()).map(|(_, bytes)| &bytes[..])
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = Tag> {
        self.messages.values().map(|&(tag, _)| tag)
    }
}
