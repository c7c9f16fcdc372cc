use megenginelite_sys as sys;

use crate::error::{Result, invalid};
use crate::{Handle, IndexType, Number, Tensor, View, ViewMut, Workspace};

const CALL: &str = "argsort_backward";

/// The options of a sort's gradient. An `i32` converts to the defaults with that axis.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct ArgsortBackwardOptions {
    axis: i32,
}

impl ArgsortBackwardOptions {
    /// The defaults: along the last axis.
    pub const fn new() -> Self {
        Self { axis: -1 }
    }

    /// The axis that was sorted. Negative axes count from the end.
    pub const fn axis(mut self, axis: i32) -> Self {
        self.axis = axis;
        self
    }

    #[inline]
    fn raw(self) -> sys::meg_argsort_backward_options {
        sys::meg_argsort_backward_options {
            struct_size: size_of::<sys::meg_argsort_backward_options>() as u32,
            axis: self.axis,
        }
    }
}

impl Default for ArgsortBackwardOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl From<i32> for ArgsortBackwardOptions {
    fn from(axis: i32) -> Self {
        Self::new().axis(axis)
    }
}

/// # The gradient of sorting
impl Handle {
    /// `dx[indices[j]] = dy[j]` along an axis, and 0 elsewhere. `dx` is `n` long on that axis, and
    /// `dy` and `indices` are no longer. Index −1 is skipped; of equal indices, any one wins.
    ///
    /// # Errors
    ///
    /// Any other index out of range is [`ErrorKind::Index`](crate::ErrorKind::Index). A host handle
    /// returns it before writing. A GPU skips the element, and the next [`Handle::synchronize`] or
    /// [`Handle::download`] returns it.
    ///
    /// ```
    /// use megenginelite::Handle;
    ///
    /// let handle = Handle::cpu()?;
    /// let order = handle.argsort(&[20.0_f32, 30.0, 10.0], -1)?;
    /// let dx = handle.argsort_backward(&[1.0_f32, 2.0, 3.0], &order, 3, -1)?;
    /// assert_eq!(dx.as_slice()?, [2.0, 3.0, 1.0]);
    ///
    /// let smallest_two = order.view().narrow(0, ..2)?;
    /// let dx = handle.argsort_backward(&[1.0_f32, 2.0], smallest_two, 3, -1)?;
    /// assert_eq!(dx.as_slice()?, [2.0, 0.0, 1.0]);
    /// # Ok::<(), megenginelite::Error>(())
    /// ```
    pub fn argsort_backward<'a, 'b, T: Number, I: IndexType>(
        &self,
        dy: impl Into<View<'a, T>>,
        indices: impl Into<View<'b, I>>,
        n: usize,
        options: impl Into<ArgsortBackwardOptions>,
    ) -> Result<Tensor<T>> {
        let (dy, indices, options) = (dy.into(), indices.into(), options.into());
        let n =
            isize::try_from(n).map_err(|_| invalid!("{CALL}: n is {n}, which overflows"))? as i64;
        let raw_dy = self.operand(CALL, "dy", dy)?;
        let raw_indices = self.operand(CALL, "indices", indices)?;
        let raw = options.raw();
        // SAFETY: see `ops`. The operator zeroes whatever no valid index names.
        unsafe {
            self.produce(
                |dx| {
                    sys::meg_argsort_backward_layout(self.raw(), &raw_dy, &raw_indices, n, &raw, dx)
                },
                |dx| self.argsort_backward_workspace_size(dy, indices, dx, options),
                |dx, workspace| self.argsort_backward_into(dy, indices, dx, options, workspace),
            )
        }
    }

    /// The bytes that [`Handle::argsort_backward_into`] needs.
    pub fn argsort_backward_workspace_size<'a, 'b, 'c, T: Number, I: IndexType>(
        &self,
        dy: impl Into<View<'a, T>>,
        indices: impl Into<View<'b, I>>,
        dx: impl Into<View<'c, T>>,
        options: impl Into<ArgsortBackwardOptions>,
    ) -> Result<usize> {
        let dy = self.operand(CALL, "dy", dy.into())?;
        let indices = self.operand(CALL, "indices", indices.into())?;
        let dx = self.operand(CALL, "dx", dx.into())?;
        let options = options.into().raw();
        // SAFETY: see `ops`.
        self.measure(|size| unsafe {
            sys::meg_argsort_backward_workspace_size(self.raw(), &dy, &indices, &dx, &options, size)
        })
    }

    /// [`Handle::argsort_backward`] into `dx`, whose extent on the axis is `n`. It allocates
    /// nothing.
    pub fn argsort_backward_into<'a, 'b, 'c, T: Number, I: IndexType>(
        &self,
        dy: impl Into<View<'a, T>>,
        indices: impl Into<View<'b, I>>,
        dx: impl Into<ViewMut<'c, T>>,
        options: impl Into<ArgsortBackwardOptions>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let dy = self.operand(CALL, "dy", dy.into())?;
        let indices = self.operand(CALL, "indices", indices.into())?;
        let dx = self.operand(CALL, "dx", dx.into().view())?;
        let options = options.into().raw();
        let (scratch, size) = workspace.lend(self, CALL)?;
        // SAFETY: see `ops`.
        self.check(unsafe {
            sys::meg_argsort_backward(self.raw(), &dy, &indices, &dx, &options, scratch, size)
        })
    }
}
