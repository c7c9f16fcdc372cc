//! The operators, and the steps that they share.
//!
//! Every call into C is sound for the same reasons. Views lie inside live memory that
//! [`Handle::operand`] has admitted; outputs and the workspace are borrowed exclusively; the
//! library checks the rest, and an operator that succeeds writes the whole of each output.

mod argsort;
mod argsort_backward;
mod softmax;
mod softmax_backward;

pub use argsort::ArgsortOptions;
pub use argsort_backward::ArgsortBackwardOptions;
pub use softmax::SoftmaxOptions;

use std::cell::RefMut;

use megenginelite_sys as sys;

use crate::context::Place;
use crate::layout::Layout;
use crate::{Element, Handle, Result, View, Workspace};

impl Handle {
    /// Describes the argument `name` of `call` to C, if this handle may use its memory.
    #[inline]
    fn operand<T: Element>(
        &self,
        call: &str,
        name: &str,
        view: View<'_, T>,
    ) -> Result<sys::meg_tensor> {
        self.context.admit(call, name, view.place)?;
        let mut tensor = view.layout.describe(T::DTYPE.raw());
        tensor.data = view.as_ptr().cast_mut().cast();
        if let Place::Cuda { ordinal, .. } = view.place {
            (tensor.device_type, tensor.device_id) = (sys::MEG_DEVICE_CUDA, ordinal as i32);
        }
        Ok(tensor)
    }

    /// Asks a `meg_OP_layout` function.
    fn deduce(
        &self,
        query: impl FnOnce(&mut sys::meg_tensor) -> sys::meg_status,
    ) -> Result<Layout> {
        let mut output = Layout::vector(0).describe(sys::MEG_DTYPE_F32);
        self.check(query(&mut output))?;
        Layout::dense(&output.shape.map(|extent| extent as usize)[..output.rank as usize])
    }

    /// Asks a `meg_OP_workspace_size` function.
    fn measure(&self, query: impl FnOnce(&mut usize) -> sys::meg_status) -> Result<usize> {
        let mut size = 0;
        self.check(query(&mut size))?;
        Ok(size)
    }

    /// The workspace of the short forms, with at least `size` bytes.
    fn scratch(&self, size: usize) -> Result<RefMut<'_, Workspace>> {
        let mut scratch = self.scratch.borrow_mut();
        scratch.reserve(self, size)?;
        Ok(scratch)
    }
}
