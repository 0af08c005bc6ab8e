//! Which parts of an operator one `dst = op(dst, src)` applies.

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pass {
    pub raw_dst: bool,
    pub raw_src: bool,
    pub finish: bool,
    /// There is no `src`: one rank is the whole group.
    pub alone: bool,
    pub ranks: u32,
}
