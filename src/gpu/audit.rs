//! Checking the receipts of all the work that a readback depends on.

use super::{Gpu, download::Download, ledger::Submitted, pool::pooled_size};
use crate::Result;

/// A program that never reads anything back through ringfold is made to wait at this many pieces of work.
const MAX_UNCHECKED: usize = 1024;

impl Gpu {
    /// Fails if any work up to the submission `read` was dropped. `mapped` is that submission's `download`.
    pub(super) fn audit(&self, download: &Download, mapped: &[u8], read: Submitted) -> Result<()> {
        download.check_header(&self.shared.receipts, mapped, read)?;
        self.audit_pages(read)
    }

    /// Fails if any work that is known to have been sent was dropped. It waits only if some is unchecked.
    pub(crate) fn audit_all(&self) -> Result<()> {
        let now = self.shared.receipts.ledger().now();
        self.audit_pages(Submitted { before: now, after: now })
    }

    /// Keeps the number of open receipts bounded.
    pub(super) fn keep_up(&self) -> Result<()> {
        let unchecked = self.shared.receipts.ledger().unchecked();
        if unchecked < MAX_UNCHECKED { Ok(()) } else { self.audit_all() }
    }

    fn audit_pages(&self, read: Submitted) -> Result<()> {
        let receipts = &self.shared.receipts;
        let pages = receipts.ledger().pages_due(read);
        for page in pages {
            let mut download = self.take_download(0)?;
            let ((), sent) = self.submit_as(true, |encoder| {
                download.record_header(encoder, receipts, page);
                Ok(())
            })?;
            self.map_and_read(download.header(), |mapped| {
                download.check_header(receipts, mapped, sent.when)
            })??;
            self.shared.pool.return_download(download);
        }
        receipts.ledger().status()
    }

    /// One with room for `bytes`, from the pool if it has any.
    pub(super) fn take_download(&self, bytes: u64) -> Result<Download> {
        let size = pooled_size(bytes, self.limits());
        self.shared.pool.take_download(size).map_or_else(|| self.new_download(size), Ok)
    }

    pub(super) fn new_download(&self, data_bytes: u64) -> Result<Download> {
        let download =
            Download::new(data_bytes, |size, usage| self.create_buffer("ringfold download", size, usage))?;
        // Its memory may hold the header of an earlier one. At a first mapping, wgpu clears it from the host.
        self.while_mapped(download.header(), wgpu::MapMode::Read, |_, _| Ok(()))?;
        Ok(download)
    }
}
