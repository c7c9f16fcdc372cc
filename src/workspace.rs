use std::ffi::c_void;

use crate::storage::Storage;
use crate::{Handle, Result};

/// Scratch memory for the operators that allocate nothing.
///
/// Its contents never matter, so one workspace serves any series of calls once it is as large as
/// the largest needs. A call's need depends on the handle, the options and the operands' types,
/// shapes and strides.
///
/// ```
/// use megenginelite::{Handle, Workspace};
///
/// let handle = Handle::cpu()?;
/// let (mut x, mut order) = ([3.0_f32, 1.0, 2.0], [0; 3]);
/// let mut workspace = Workspace::default();
/// workspace.reserve(&handle, handle.softmax_workspace_size(&x, &x, -1)?)?;
/// workspace.reserve(&handle, handle.argsort_workspace_size(&x, &order, -1)?)?;
///
/// handle.softmax_in_place(&mut x, -1, &mut workspace)?;
/// handle.argsort_into(&x, &mut order, -1, &mut workspace)?;
/// assert_eq!(order, [1, 2, 0]);
/// # Ok::<(), megenginelite::Error>(())
/// ```
#[derive(Debug)]
pub struct Workspace {
    /// Never initialised, and never read from Rust.
    storage: Storage<u8>,
    size: usize,
}

impl Workspace {
    /// Allocates `size` bytes on the handle's device.
    pub fn new(handle: &Handle, size: usize) -> Result<Self> {
        Ok(Self { storage: Storage::uninit(handle, size)?, size })
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Makes sure that the workspace has at least `size` bytes that `handle` can use. If the
    /// allocation fails, the workspace is left empty.
    pub fn reserve(&mut self, handle: &Handle, size: usize) -> Result<()> {
        if size > self.size || self.storage.place() != handle.context.place {
            *self = Self::default(); // freed first, so that old and new need not both fit
            *self = Self::new(handle, size)?;
        }
        Ok(())
    }

    /// The pointer and size to pass to `call`, if the handle may use them.
    #[inline]
    pub(crate) fn lend(&mut self, handle: &Handle, call: &str) -> Result<(*mut c_void, usize)> {
        if self.size > 0 {
            handle.context.admit(call, "the workspace", self.storage.place())?;
        }
        Ok((self.storage.as_mut_ptr().cast(), self.size))
    }
}

impl Default for Workspace {
    /// An empty workspace, which any handle accepts.
    fn default() -> Self {
        Self { storage: Storage::Host(Vec::new()), size: 0 }
    }
}
