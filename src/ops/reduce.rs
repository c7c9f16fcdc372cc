use std::marker::PhantomData;
use std::ops::RangeFull;

use megenginelite_sys as sys;

use crate::{
    Element, Handle, MAX_RANK, OutputType, Plain, Result, SameType, Tensor, View, ViewMut,
    Workspace,
};

const CALL: &str = "reduce";

/// What [`Handle::reduce`] computes. Each mode takes floats and integers, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum: 0 over nothing.
    Sum,
    /// The sum of squares: 0 over nothing.
    SumSqr,
    /// The sum divided by the count: NaN over nothing.
    Mean,
    /// The product: 1 over nothing.
    Product,
    /// The least element: the type's highest over nothing. It keeps NaN, and puts −0 below +0. Of
    /// `bool`, whether all are true.
    Min,
    /// As [`Reduction::Min`], for the greatest. Of `bool`, whether any is true.
    Max,
    /// `log(sum(exp(x)))`, without overflow: −∞ over nothing. Floats only.
    LogSumExp,
}

impl Reduction {
    #[inline]
    fn raw(self) -> sys::meg_reduce_mode {
        match self {
            Self::Sum => sys::MEG_REDUCE_SUM,
            Self::SumSqr => sys::MEG_REDUCE_SUM_SQR,
            Self::Mean => sys::MEG_REDUCE_MEAN,
            Self::Product => sys::MEG_REDUCE_PRODUCT,
            Self::Min => sys::MEG_REDUCE_MIN,
            Self::Max => sys::MEG_REDUCE_MAX,
            Self::LogSumExp => sys::MEG_REDUCE_LOGSUMEXP,
        }
    }
}

/// The options of reduce, for an output of type `O`.
///
/// An `i32`, or an array or slice of them, converts to the defaults with those axes. `..` converts
/// to the defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ReduceOptions<O = SameType> {
    /// `None` for every axis. The library refuses a count that `axes` cannot hold.
    axis_count: Option<usize>,
    axes: [i32; MAX_RANK],
    keepdims: bool,
    output: PhantomData<O>,
}

impl ReduceOptions {
    /// The defaults: every axis is reduced and dropped, and the output has the input's type.
    pub const fn new() -> Self {
        Self { axis_count: None, axes: [0; MAX_RANK], keepdims: false, output: PhantomData }
    }
}

impl<O> ReduceOptions<O> {
    /// The one axis to reduce. Negative axes count from the end.
    pub const fn axis(self, axis: i32) -> Self {
        self.axes(&[axis])
    }

    /// The axes to reduce, in any order and none twice. There may be none.
    pub const fn axes(self, axes: &[i32]) -> Self {
        let (mut listed, mut i) = ([0; MAX_RANK], 0);
        while i < axes.len() && i < MAX_RANK {
            listed[i] = axes[i];
            i += 1;
        }
        Self { axis_count: Some(axes.len()), axes: listed, ..self }
    }

    /// Whether the reduced axes stay, with extent 1, so that the result broadcasts over the input.
    pub const fn keepdims(self, keepdims: bool) -> Self {
        Self { keepdims, ..self }
    }

    /// The type that the result is cast to, which must be one that the mode takes.
    pub const fn output_type<U: Plain>(self) -> ReduceOptions<U> {
        let Self { axis_count, axes, keepdims, .. } = self;
        ReduceOptions { axis_count, axes, keepdims, output: PhantomData }
    }

    #[inline]
    fn raw<T>(self) -> sys::meg_reduce_options
    where
        O: OutputType<T>,
    {
        sys::meg_reduce_options {
            struct_size: size_of::<sys::meg_reduce_options>() as u32,
            axis_count: self.axis_count.map_or(-1, |count| count.try_into().unwrap_or(i32::MAX)),
            axes: self.axes,
            keepdims: self.keepdims.into(),
            output_dtype: O::Element::DTYPE.raw(),
        }
    }
}

impl Default for ReduceOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl From<RangeFull> for ReduceOptions {
    fn from(_: RangeFull) -> Self {
        Self::new()
    }
}

impl From<i32> for ReduceOptions {
    fn from(axis: i32) -> Self {
        Self::new().axis(axis)
    }
}

impl From<&[i32]> for ReduceOptions {
    fn from(axes: &[i32]) -> Self {
        Self::new().axes(axes)
    }
}

impl<const N: usize> From<[i32; N]> for ReduceOptions {
    fn from(axes: [i32; N]) -> Self {
        Self::new().axes(&axes)
    }
}

/// # Reduce
impl Handle {
    /// Reduces over a set of axes.
    ///
    /// Floats are combined pairwise in row-major order: in `f32`, or in `f64` if the input or the
    /// output is. Integers are combined in 64 bits, and wrap.
    ///
    /// ```
    /// use megenginelite::{Handle, ReduceOptions, Reduction, View};
    ///
    /// let handle = Handle::cpu()?;
    /// let x = View::new(&[100_u8, 200, 30, 40], &[2, 2])?;
    /// assert_eq!(handle.reduce(Reduction::Max, x, -1)?.as_slice()?, [200, 40]);
    /// assert_eq!(handle.reduce(Reduction::Min, x, ..)?.as_slice()?, [30]);
    ///
    /// let widened = ReduceOptions::new().axis(1).keepdims(true).output_type::<u32>();
    /// let sums = handle.reduce(Reduction::Sum, x, widened)?;
    /// assert_eq!(sums.shape(), [2, 1]);
    /// assert_eq!(sums.as_slice()?, [300, 70]);
    /// # Ok::<(), megenginelite::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`](crate::ErrorKind::Unsupported) for a type that the mode lacks.
    pub fn reduce<'a, T: Plain, O: OutputType<T>>(
        &self,
        mode: Reduction,
        x: impl Into<View<'a, T>>,
        options: impl Into<ReduceOptions<O>>,
    ) -> Result<Tensor<O::Element>> {
        let (x, options) = (x.into(), options.into());
        let raw_x = self.operand(CALL, "x", x)?;
        // SAFETY: see `ops`.
        unsafe {
            self.produce(
                |y| sys::meg_reduce_layout(self.raw(), mode.raw(), &raw_x, &options.raw(), y),
                |y| self.reduce_workspace_size(mode, x, y, options),
                |y, workspace| self.reduce_into(mode, x, y, options, workspace),
            )
        }
    }

    /// The bytes that [`Handle::reduce_into`] needs.
    pub fn reduce_workspace_size<'a, 'b, T: Plain, O: OutputType<T>>(
        &self,
        mode: Reduction,
        x: impl Into<View<'a, T>>,
        y: impl Into<View<'b, O::Element>>,
        options: impl Into<ReduceOptions<O>>,
    ) -> Result<usize> {
        let x = self.operand(CALL, "x", x.into())?;
        let y = self.operand(CALL, "y", y.into())?;
        let options = options.into().raw();
        // SAFETY: see `ops`.
        self.measure(|size| unsafe {
            sys::meg_reduce_workspace_size(self.raw(), mode.raw(), &x, &y, &options, size)
        })
    }

    /// [`Handle::reduce`] into `y`. It allocates nothing.
    pub fn reduce_into<'a, 'b, T: Plain, O: OutputType<T>>(
        &self,
        mode: Reduction,
        x: impl Into<View<'a, T>>,
        y: impl Into<ViewMut<'b, O::Element>>,
        options: impl Into<ReduceOptions<O>>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let x = self.operand(CALL, "x", x.into())?;
        let y = self.operand(CALL, "y", y.into().view())?;
        let options = options.into().raw();
        let (scratch, size) = workspace.lend(self, CALL)?;
        // SAFETY: see `ops`.
        self.check(unsafe {
            sys::meg_reduce(self.raw(), mode.raw(), &x, &y, &options, scratch, size)
        })
    }
}
