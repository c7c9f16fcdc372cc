use megenginelite_sys as sys;

use crate::{Float, Handle, Result, SoftmaxOptions, Tensor, View, ViewMut, Workspace};

const CALL: &str = "softmax_backward";

#[inline]
fn raw(options: SoftmaxOptions) -> sys::meg_softmax_backward_options {
    sys::meg_softmax_backward_options {
        struct_size: size_of::<sys::meg_softmax_backward_options>() as u32,
        axis: options.axis,
        log: options.log.into(),
        engine: options.engine.raw(),
        scale: options.scale,
    }
}

/// # Softmax's gradient
impl Handle {
    /// The gradient of [`Handle::softmax`], from its **output** `y` and the options that it had:
    /// `dx = scale * y * (dy - sum(y * dy))`, or with `log`,
    /// `dx = scale * (dy - exp(y) * sum(dy))`.
    ///
    /// ```
    /// use megenginelite::Handle;
    ///
    /// let handle = Handle::cpu()?;
    /// let y = handle.softmax(&[0.0_f32, 0.0], -1)?;
    /// let dx = handle.softmax_backward(&y, &[1.0, 0.0], -1)?;
    /// assert_eq!(dx.as_slice()?, [0.25, -0.25]);
    /// # Ok::<(), megenginelite::Error>(())
    /// ```
    pub fn softmax_backward<'a, 'b, T: Float>(
        &self,
        y: impl Into<View<'a, T>>,
        dy: impl Into<View<'b, T>>,
        options: impl Into<SoftmaxOptions>,
    ) -> Result<Tensor<T>> {
        let (y, dy, options) = (y.into(), dy.into(), options.into());
        let (raw_y, raw_dy) = (self.operand(CALL, "y", y)?, self.operand(CALL, "dy", dy)?);
        // SAFETY: see `ops`.
        unsafe {
            self.produce(
                |dx| {
                    sys::meg_softmax_backward_layout(self.raw(), &raw_y, &raw_dy, &raw(options), dx)
                },
                |dx| self.softmax_backward_workspace_size(y, dy, dx, options),
                |dx, workspace| self.softmax_backward_into(y, dy, dx, options, workspace),
            )
        }
    }

    /// The bytes that [`Handle::softmax_backward_into`] needs. For
    /// [`Handle::softmax_backward_in_place`], pass `dy` twice.
    pub fn softmax_backward_workspace_size<'a, 'b, 'c, T: Float>(
        &self,
        y: impl Into<View<'a, T>>,
        dy: impl Into<View<'b, T>>,
        dx: impl Into<View<'c, T>>,
        options: impl Into<SoftmaxOptions>,
    ) -> Result<usize> {
        let y = self.operand(CALL, "y", y.into())?;
        let dy = self.operand(CALL, "dy", dy.into())?;
        let dx = self.operand(CALL, "dx", dx.into())?;
        let options = raw(options.into());
        // SAFETY: see `ops`.
        self.measure(|size| unsafe {
            sys::meg_softmax_backward_workspace_size(self.raw(), &y, &dy, &dx, &options, size)
        })
    }

    /// [`Handle::softmax_backward`] into `dx`, which has the shape of `y`. It allocates nothing.
    pub fn softmax_backward_into<'a, 'b, 'c, T: Float>(
        &self,
        y: impl Into<View<'a, T>>,
        dy: impl Into<View<'b, T>>,
        dx: impl Into<ViewMut<'c, T>>,
        options: impl Into<SoftmaxOptions>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let y = self.operand(CALL, "y", y.into())?;
        let dy = self.operand(CALL, "dy", dy.into())?;
        let dx = self.operand(CALL, "dx", dx.into().view())?;
        let options = raw(options.into());
        let (scratch, size) = workspace.lend(self, CALL)?;
        // SAFETY: see `ops`.
        self.check(unsafe {
            sys::meg_softmax_backward(self.raw(), &y, &dy, &dx, &options, scratch, size)
        })
    }

    /// [`Handle::softmax_backward`] over `dy`. It allocates nothing.
    pub fn softmax_backward_in_place<'a, 'b, T: Float>(
        &self,
        y: impl Into<View<'a, T>>,
        dy: impl Into<ViewMut<'b, T>>,
        options: impl Into<SoftmaxOptions>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let y = self.operand(CALL, "y", y.into())?;
        let dy = self.operand(CALL, "dy", dy.into().view())?;
        let options = raw(options.into());
        let (scratch, size) = workspace.lend(self, CALL)?;
        // SAFETY: see `ops`.
        self.check(unsafe {
            sys::meg_softmax_backward(self.raw(), &y, &dy, &dy, &options, scratch, size)
        })
    }
}
