//! The calls of an operator whose C functions take one input, one output and options.

use std::ffi::c_void;

use megenginelite_sys::{meg_handle, meg_status, meg_tensor};

use crate::{Element, Handle, Result, Tensor, View, ViewMut, Workspace};

type Raw = *const meg_tensor;

/// The names and the C functions of one operator, whose options are `O`.
pub(super) struct Simple<O> {
    pub call: &'static str,
    pub operands: [&'static str; 2],
    pub workspace_size:
        unsafe extern "C" fn(*mut meg_handle, Raw, Raw, *const O, *mut usize) -> meg_status,
    pub execute:
        unsafe extern "C" fn(*mut meg_handle, Raw, Raw, *const O, *mut c_void, usize) -> meg_status,
}

impl<O> Simple<O> {
    #[inline]
    fn describe<T: Element, U: Element>(
        &self,
        handle: &Handle,
        x: View<'_, T>,
        y: View<'_, U>,
    ) -> Result<[meg_tensor; 2]> {
        let [input, output] = self.operands;
        Ok([handle.operand(self.call, input, x)?, handle.operand(self.call, output, y)?])
    }

    /// The short form. `layout` describes the output, given the input.
    pub fn produce<T: Element, U: Element>(
        &self,
        handle: &Handle,
        x: View<'_, T>,
        options: &O,
        layout: impl FnOnce(&meg_tensor, &mut meg_tensor) -> meg_status,
    ) -> Result<Tensor<U>> {
        let raw_x = handle.operand(self.call, self.operands[0], x)?;
        // SAFETY: the last step executes the operator.
        unsafe {
            handle.produce(
                |y| layout(&raw_x, y),
                |y| self.measure(handle, x, y, options),
                |y, workspace| self.run(handle, x, y, options, workspace),
            )
        }
    }

    pub fn measure<T: Element, U: Element>(
        &self,
        handle: &Handle,
        x: View<'_, T>,
        y: View<'_, U>,
        options: &O,
    ) -> Result<usize> {
        let [x, y] = &self.describe(handle, x, y)?;
        // SAFETY: see `ops`.
        handle.measure(|size| unsafe { (self.workspace_size)(handle.raw(), x, y, options, size) })
    }

    #[inline]
    pub fn run<T: Element, U: Element>(
        &self,
        handle: &Handle,
        x: View<'_, T>,
        y: ViewMut<'_, U>,
        options: &O,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let [x, y] = &self.describe(handle, x, y.view())?;
        let (scratch, size) = workspace.lend(handle, self.call)?;
        // SAFETY: see `ops`.
        handle.check(unsafe { (self.execute)(handle.raw(), x, y, options, scratch, size) })
    }
}
