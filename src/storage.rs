//! Owned memory, on the host or on a GPU.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use megenginelite_sys as sys;

use crate::context::{Context, Place};
use crate::{Element, Error, ErrorKind, Handle, Result};

#[derive(Debug)]
pub(crate) enum Storage<T> {
    Host(Vec<T>),
    Device(DeviceMemory),
}

impl<T: Element> Storage<T> {
    /// Room for `len` elements on the handle's device. On the host that is an empty vector's
    /// capacity.
    pub fn uninit(handle: &Handle, len: usize) -> Result<Self> {
        match handle.context.place {
            Place::Host => host_vector(len).map(Self::Host),
            Place::Cuda { .. } => {
                let bytes = len.checked_mul(size_of::<T>()).ok_or_else(|| no_room::<T>(len))?;
                DeviceMemory::new(handle, bytes).map(Self::Device)
            }
        }
    }

    #[inline]
    pub fn place(&self) -> Place {
        match self {
            Self::Host(_) => Place::Host,
            Self::Device(memory) => memory.context.place,
        }
    }

    #[inline]
    pub fn as_ptr(&self) -> *const T {
        match self {
            Self::Host(vector) => vector.as_ptr(),
            Self::Device(memory) => memory.pointer.cast(),
        }
    }

    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        match self {
            Self::Host(vector) => vector.as_mut_ptr(),
            Self::Device(memory) => memory.pointer.cast(),
        }
    }
}

/// An empty vector with room for `len` elements, where `Vec::with_capacity` would abort.
pub(crate) fn host_vector<T: Element>(len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| no_room::<T>(len))?;
    Ok(vector)
}

fn no_room<T: Element>(len: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("cannot allocate {len} elements of {}", T::DTYPE))
}

/// An allocation on a GPU, which keeps its stream alive and is freed in that stream's order.
#[derive(Debug)]
pub(crate) struct DeviceMemory {
    pointer: *mut c_void,
    context: Arc<Context>,
}

// SAFETY: the host never dereferences the pointer, and any thread may free it.
unsafe impl Send for DeviceMemory {}
// SAFETY: the memory is reached only through the context's one `Handle`.
unsafe impl Sync for DeviceMemory {}

impl DeviceMemory {
    fn new(handle: &Handle, bytes: usize) -> Result<Self> {
        let mut pointer = ptr::null_mut();
        // SAFETY: the handle is live.
        handle.check(unsafe { sys::meg_alloc(handle.raw(), bytes, &mut pointer) })?;
        Ok(Self { pointer, context: Arc::clone(&handle.context) })
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: this context allocated the pointer, and every use of it is already on the stream.
        // A failure means a broken device, which the handle's next call reports.
        unsafe { sys::meg_free(self.context.raw, self.pointer) };
    }
}
