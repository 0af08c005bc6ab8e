//! Small buffers that are used again. A recording keeps those that it took until it has run or is dropped, so
//! no kernel sees another's parameters, and a steady loop creates no buffers.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Mutex},
};

use super::download::Download;
use crate::{Result, sync::lock};

/// A parameter buffer is free again once only the pool holds it.
pub(super) type ParamBuffer = Arc<wgpu::Buffer>;

/// What commands have on loan.
pub(super) type Held = (Vec<ParamBuffer>, Vec<Arc<Table>>);

/// The words of a kernel's uniform parameters.
pub(super) type ParamWords = [u32; 48];

/// Below this many parameter buffers none is recycled, so a loop finds its own already written.
const KEPT_PARAMS: usize = 256;

#[derive(Default)]
pub(super) struct Pool {
    tables: FreeTables,
    downloads: Mutex<Vec<Download>>,
    params: Mutex<ParamPool>,
}

#[derive(Default)]
struct ParamPool {
    written: HashMap<ParamWords, ParamBuffer>,
    free: Vec<ParamBuffer>,
    /// How many buffers were in use at the last sweep; the next waits for twice as many.
    busy: usize,
}

/// Buffers that no recording holds, by size.
type FreeTables = Arc<Mutex<HashMap<u64, Vec<wgpu::Buffer>>>>;

/// A storage buffer for data from the host. Dropping it gives it back.
pub(crate) struct Table {
    buffer: wgpu::Buffer,
    home: FreeTables,
}

impl Deref for Table {
    type Target = wgpu::Buffer;

    fn deref(&self) -> &wgpu::Buffer {
        &self.buffer
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        lock(&self.home).entry(self.buffer.size()).or_default().push(self.buffer.clone());
    }
}

/// Sizes are powers of two, so that a few buffers serve any request.
pub(super) fn pooled_size(bytes: u64, limits: &wgpu::Limits) -> u64 {
    bytes.max(256).next_power_of_two().min(limits.max_buffer_size / 2).max(bytes)
}

impl Pool {
    /// A table of `size` bytes, which `create` makes if none is free.
    pub(super) fn take_table(
        &self,
        size: u64,
        create: impl FnOnce() -> Result<wgpu::Buffer>,
    ) -> Result<Table> {
        let free = lock(&self.tables).get_mut(&size).and_then(Vec::pop);
        Ok(Table { buffer: free.map_or_else(create, Ok)?, home: self.tables.clone() })
    }

    pub(super) fn take_download(&self, size: u64) -> Option<Download> {
        lock(&self.downloads).extract_if(.., |download| download.data().len == size).next()
    }

    /// Only after a good readback.
    pub(super) fn return_download(&self, download: Download) {
        lock(&self.downloads).push(download);
    }

    /// A uniform buffer that holds `params`. If there is none, `write` puts them in a free or a new one.
    pub(super) fn take_params(
        &self,
        params: ParamWords,
        create: impl FnOnce() -> Result<wgpu::Buffer>,
        write: impl FnOnce(&wgpu::Buffer) -> Result<()>,
    ) -> Result<ParamBuffer> {
        let mut pool = lock(&self.params);
        let ParamPool { written, free, busy } = &mut *pool;
        if let Some(buffer) = written.get(&params) {
            return Ok(buffer.clone());
        }
        if free.is_empty() && written.len() >= KEPT_PARAMS.max(2 * *busy) {
            free.extend(
                written.extract_if(|_, buffer| Arc::strong_count(buffer) == 1).map(|(_, buffer)| buffer),
            );
            *busy = written.len();
        }
        let buffer = free.pop().map_or_else(|| create().map(Arc::new), Ok)?;
        write(&buffer)?;
        written.insert(params, buffer.clone());
        Ok(buffer)
    }
}
