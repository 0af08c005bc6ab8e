//! A call's data, whichever memory it is in.

use super::{
    call::{Call, Given},
    device_memory::StagingPool,
    group::Group,
    memory::Memory,
    request::Request,
};
use crate::{Gpu, Result};

/// A call's buffers, as its caller gave them.
pub(crate) trait Open {
    /// It is called once.
    fn open<'a>(&'a mut self, folding: Folding<'a>) -> Opened<'a>;
}

/// What a call on a device needs besides its buffers.
#[expect(missing_debug_implementations, reason = "it cannot be named from outside")]
pub struct Folding<'a> {
    /// Without one, the call is on the device of its first argument.
    pub(super) gpu: Option<&'a Gpu>,
    pub(super) on_host: bool,
    pub(super) staging: &'a StagingPool,
}

#[expect(missing_debug_implementations, reason = "it cannot be named from outside")]
pub struct Opened<'a>(pub(crate) Box<dyn Arguments + 'a>);

pub(crate) trait Arguments {
    fn given(&mut self) -> Given;

    /// Checks the arguments, and opens them for tasks.
    fn prepare(&mut self, request: &Request, group: &Group) -> Result<(Call, Box<dyn Memory + '_>)>;

    /// Sets the length of the destination, if there is one that can be resized.
    fn resize(&mut self, len: usize) -> Result<()>;
}
