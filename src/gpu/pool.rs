//! Small buffers on loan. A recording keeps its loans until it has run or is dropped, so no kernel
//! sees another's parameters, and a steady loop creates no buffers.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use wgpu::BufferUsages;

use super::{Gpu, download::Download};
use crate::Result;

/// A parameter buffer is free again once only the pool holds it.
pub(super) type ParamBuffer = Arc<wgpu::Buffer>;

/// The words of a kernel's uniform parameters.
pub(super) type ParamWords = [u32; 32];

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

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    /// Sizes are powers of two, so that a few buffers serve any request.
    fn pooled_size(&self, bytes: u64) -> u64 {
        bytes.max(256).next_power_of_two().min(self.limits().max_buffer_size / 2).max(bytes)
    }

    /// Lends a table of at least `bytes`.
    pub(super) fn borrow_table(&self, bytes: u64) -> Result<Table> {
        let size = self.pooled_size(bytes);
        let home = self.0.pool.tables.clone();
        let free = lock(&home).get_mut(&size).and_then(Vec::pop);
        let create =
            || self.create_buffer("ringfold table", size, BufferUsages::STORAGE | BufferUsages::COPY_DST);
        Ok(Table { buffer: free.map_or_else(create, Ok)?, home })
    }

    /// A download with room for `bytes`. Return it only after a good readback.
    pub(super) fn take_download(&self, bytes: u64) -> Result<Download> {
        let size = self.pooled_size(bytes);
        let free = lock(&self.0.pool.downloads).extract_if(.., |download| download.data().len == size).next();
        free.map_or_else(|| Download::new(self, size), Ok)
    }

    pub(super) fn return_download(&self, download: Download) {
        lock(&self.0.pool.downloads).push(download);
    }

    /// Lends a uniform buffer that holds `params`.
    pub(super) fn borrow_params(&self, params: ParamWords) -> Result<ParamBuffer> {
        let mut pool = lock(&self.0.pool.params);
        let ParamPool { written, free, busy } = &mut *pool;
        if let Some(loan) = written.get(&params) {
            return Ok(loan.clone());
        }
        if free.is_empty() && written.len() >= KEPT_PARAMS.max(2 * *busy) {
            free.extend(written.extract_if(|_, loan| Arc::strong_count(loan) == 1).map(|(_, loan)| loan));
            *busy = written.len();
        }
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let loan = match free.pop() {
            Some(loan) => loan,
            None => {
                Arc::new(self.create_buffer("ringfold parameters", size_of::<ParamWords>() as u64, usage)?)
            }
        };
        self.queue_write(&loan, 0, bytemuck::bytes_of(&params))?;
        written.insert(params, loan.clone());
        Ok(loan)
    }
}
