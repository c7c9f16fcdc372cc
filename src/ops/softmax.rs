use std::marker::PhantomData;

use megenginelite_sys as sys;

use super::simple::Simple;
use crate::{
    Element, Engine, Handle, OutputType, Real, Result, SameType, Tensor, View, ViewMut, Workspace,
};

const CALL: &str = "softmax";

const SOFTMAX: Simple<sys::meg_softmax_options> = Simple {
    call: CALL,
    operands: ["x", "y"],
    workspace_size: sys::meg_softmax_workspace_size,
    execute: sys::meg_softmax,
};

/// The options of softmax and of its gradient. An `i32` converts to the defaults with that axis.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct SoftmaxOptions<O = SameType> {
    pub(super) axis: i32,
    pub(super) log: bool,
    pub(super) scale: f64,
    pub(super) engine: Engine,
    output: PhantomData<O>,
}

impl SoftmaxOptions {
    /// The defaults: plain softmax along the last axis.
    pub const fn new() -> Self {
        Self { axis: -1, log: false, scale: 1.0, engine: Engine::Native, output: PhantomData }
    }
}

impl<O> SoftmaxOptions<O> {
    /// The axis to normalise along. Negative axes count from the end.
    pub const fn axis(self, axis: i32) -> Self {
        Self { axis, ..self }
    }

    /// Whether the result is the logarithm of the probabilities.
    pub const fn log(self, log: bool) -> Self {
        Self { log, ..self }
    }

    /// Multiplies the input first, as 1 / temperature does. It is rounded to `f32` unless the
    /// tensors are `f64`, and must then be finite.
    pub const fn scale(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    /// Whose kernels to run.
    pub const fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// The output's type, which may differ from the input's if either is
    /// [`Quantised`](crate::Quantised).
    ///
    /// ```
    /// use megenginelite::{Handle, SoftmaxOptions, View};
    ///
    /// let logits = View::from(&[7_u8, 7]).quantised(0.1, 128);
    /// let probs = Handle::cpu()?.softmax(logits, SoftmaxOptions::new().output_type::<f32>())?;
    /// assert_eq!(probs.as_slice()?, [0.5, 0.5]);
    /// # Ok::<(), megenginelite::Error>(())
    /// ```
    pub const fn output_type<U: Real>(self) -> SoftmaxOptions<U> {
        let Self { axis, log, scale, engine, .. } = self;
        SoftmaxOptions { axis, log, scale, engine, output: PhantomData }
    }

    #[inline]
    fn raw(self) -> sys::meg_softmax_options {
        sys::meg_softmax_options {
            struct_size: size_of::<sys::meg_softmax_options>() as u32,
            axis: self.axis,
            log: self.log.into(),
            engine: self.engine.raw(),
            scale: self.scale,
        }
    }
}

impl Default for SoftmaxOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl From<i32> for SoftmaxOptions {
    fn from(axis: i32) -> Self {
        Self::new().axis(axis)
    }
}

/// # Softmax
impl Handle {
    /// `softmax(scale * x)` along an axis.
    ///
    /// −∞ gives exactly 0, or −∞ with `log`. A row with NaN or +∞, or of only −∞, is all NaN.
    ///
    /// If the input or the output is [`Quantised`](crate::Quantised), the result is that of casting
    /// to `f32`, taking softmax and casting back. A quantised output spreads [0, 1) over its type's
    /// range, or with `log` (−16, 0]. [`Handle::softmax_into`] takes any scale and zero point.
    ///
    /// ```
    /// use megenginelite::{Handle, SoftmaxOptions};
    ///
    /// let handle = Handle::cpu()?;
    /// let logits = [2.0, f32::NEG_INFINITY, 2.0];
    /// assert_eq!(handle.softmax(&logits, -1)?.as_slice()?, [0.5, 0.0, 0.5]);
    ///
    /// let log_probs = handle.softmax(&logits, SoftmaxOptions::new().log(true).scale(0.5))?;
    /// assert!((log_probs.as_slice()?[0] - 0.5_f32.ln()).abs() < 1e-6);
    /// # Ok::<(), megenginelite::Error>(())
    /// ```
    pub fn softmax<'a, T: Real, O: OutputType<T>>(
        &self,
        x: impl Into<View<'a, T>>,
        options: impl Into<SoftmaxOptions<O>>,
    ) -> Result<Tensor<O::Element>> {
        let options = options.into().raw();
        SOFTMAX.produce(self, x.into(), &options, |x, y| {
            // The library describes an output with the type of the input that it is shown.
            let x = sys::meg_tensor { dtype: O::Element::DTYPE.raw(), zero_point: 0, ..*x };
            // SAFETY: see `ops`. The query does not look at the data.
            unsafe { sys::meg_softmax_layout(self.raw(), &x, &options, y) }
        })
    }

    /// The bytes that [`Handle::softmax_into`] needs. For [`Handle::softmax_in_place`], pass `x`
    /// twice.
    pub fn softmax_workspace_size<'a, 'b, T: Real, O: OutputType<T>>(
        &self,
        x: impl Into<View<'a, T>>,
        y: impl Into<View<'b, O::Element>>,
        options: impl Into<SoftmaxOptions<O>>,
    ) -> Result<usize> {
        SOFTMAX.measure(self, x.into(), y.into(), &options.into().raw())
    }

    /// [`Handle::softmax`] into `y`, which has the shape of `x`. It allocates nothing.
    ///
    /// ```
    /// use megenginelite::{Handle, Workspace};
    ///
    /// let handle = Handle::cpu()?;
    /// let (x, mut y) = ([1.0_f32; 4], [0.0; 4]);
    /// let mut workspace = Workspace::new(&handle, handle.softmax_workspace_size(&x, &y, -1)?)?;
    /// handle.softmax_into(&x, &mut y, -1, &mut workspace)?;
    /// assert_eq!(y, [0.25; 4]);
    /// # Ok::<(), megenginelite::Error>(())
    /// ```
    pub fn softmax_into<'a, 'b, T: Real, O: OutputType<T>>(
        &self,
        x: impl Into<View<'a, T>>,
        y: impl Into<ViewMut<'b, O::Element>>,
        options: impl Into<SoftmaxOptions<O>>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        SOFTMAX.run(self, x.into(), y.into(), &options.into().raw(), workspace)
    }

    /// [`Handle::softmax`] over its input. It allocates nothing.
    pub fn softmax_in_place<'a, T: Real>(
        &self,
        x: impl Into<ViewMut<'a, T>>,
        options: impl Into<SoftmaxOptions>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let x = self.operand(CALL, "x", x.into().view())?;
        let options = options.into().raw();
        let (scratch, size) = workspace.lend(self, CALL)?;
        // SAFETY: see `ops`.
        self.check(unsafe { sys::meg_softmax(self.raw(), &x, &x, &options, scratch, size) })
    }
}
