//! Small buffers on loan. A recording keeps its loans until it has run or is dropped, so no kernel
//! sees another's parameters, and a steady loop creates no buffers.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use wgpu::BufferUsages;

use super::Gpu;
use crate::Result;

/// A buffer is free again once only the pool holds it.
pub(crate) type Loan = Arc<wgpu::Buffer>;

/// The words of a kernel's uniform parameters.
pub(super) type Params = [u32; 16];

/// Below this many parameter buffers none is recycled, so a loop finds its own already written.
const KEPT_PARAMS: usize = 256;

#[derive(Default)]
pub(super) struct Pool {
    sized: Mutex<Vec<Loan>>,
    params: Mutex<ParamPool>,
}

#[derive(Default)]
struct ParamPool {
    written: HashMap<Params, Loan>,
    free: Vec<Loan>,
    /// How many buffers were in use at the last sweep; the next waits for twice as many.
    busy: usize,
}

impl Gpu {
    /// Lends a buffer of at least `bytes`.
    pub(super) fn borrow(&self, bytes: u64, usage: BufferUsages) -> Result<Loan> {
        let size = bytes.max(256).next_power_of_two().min(self.limits().max_buffer_size).max(bytes);
        let mut loans = self.0.pool.sized.lock().unwrap_or_else(PoisonError::into_inner);
        let fits =
            |loan: &&Loan| Arc::strong_count(loan) == 1 && loan.size() == size && loan.usage() == usage;
        if let Some(loan) = loans.iter().find(fits) {
            return Ok(loan.clone());
        }
        let loan = Arc::new(self.create_buffer("ringfold loan", size, usage)?);
        loans.push(loan.clone());
        Ok(loan)
    }

    /// Takes back for good a loan that was left in an unknown state.
    pub(super) fn write_off(&self, loan: &Loan) {
        let mut loans = self.0.pool.sized.lock().unwrap_or_else(PoisonError::into_inner);
        loans.retain(|other| !Arc::ptr_eq(other, loan));
    }

    /// Lends a uniform buffer that holds `params`.
    pub(super) fn borrow_params(&self, params: Params) -> Result<Loan> {
        let mut pool = self.0.pool.params.lock().unwrap_or_else(PoisonError::into_inner);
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
            None => Arc::new(self.create_buffer("ringfold parameters", size_of::<Params>() as u64, usage)?),
        };
        self.queue_write(&loan, 0, bytemuck::bytes_of(&params))?;
        written.insert(params, loan.clone());
        Ok(loan)
    }
}
