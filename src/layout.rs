//! Shapes and strides: all the arithmetic that keeps a view inside its memory.

use std::ops::{Bound, Range, RangeBounds};

use megenginelite_sys as sys;

use crate::error::{Result, invalid};

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = sys::MEG_MAX_RANK as usize;

/// A shape with strides in elements. The product of its non-zero extents fits `isize`, and so does
/// the length of its span.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

/// A layout cut from another, and the offset of its first element from the other's.
pub(crate) type Part = (Layout, isize);

impl Layout {
    /// The layout of a slice, whose length always fits `isize`.
    #[inline]
    pub fn vector(len: usize) -> Self {
        Self { rank: 1, shape: [len; MAX_RANK], strides: [1; MAX_RANK] }
    }

    /// The row-major layout of `shape`.
    #[inline]
    pub fn dense(shape: &[usize]) -> Result<Self> {
        let rank = shape.len();
        if rank > MAX_RANK {
            return Err(invalid!("shape {shape:?} has rank {rank}, outside 0 to {MAX_RANK}"));
        }
        let mut layout = Self { rank, shape: [1; MAX_RANK], strides: [0; MAX_RANK] };
        let mut stride = 1_isize;
        for (axis, &extent) in shape.iter().enumerate().rev() {
            layout.shape[axis] = extent;
            layout.strides[axis] = stride;
            stride = isize::try_from(extent.max(1))
                .ok()
                .and_then(|extent| extent.checked_mul(stride))
                .ok_or_else(|| invalid!("the size of shape {shape:?} overflows"))?;
        }
        Ok(layout)
    }

    /// The row-major layout of `shape`, which must have exactly `len` elements.
    #[inline]
    pub fn filling(shape: &[usize], len: usize) -> Result<Self> {
        let layout = Self::dense(shape)?;
        match layout.len() {
            needed if needed == len => Ok(layout),
            needed => {
                Err(invalid!("shape {shape:?} has {needed} elements, but the data has {len}"))
            }
        }
    }

    pub fn strided(shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut layout = Self::dense(shape)?;
        if strides.len() != shape.len() {
            return Err(invalid!("shape {shape:?} and strides {strides:?} differ in rank"));
        }
        layout.strides[..shape.len()].copy_from_slice(strides);
        let length = layout.moving_axes().try_fold(1_isize, |length, (extent, stride)| {
            stride.checked_abs()?.checked_mul(extent as isize - 1)?.checked_add(length)
        });
        match length {
            Some(_) => Ok(layout),
            None => Err(invalid!("the span of shape {shape:?} with strides {strides:?} overflows")),
        }
    }

    /// A strided layout whose elements all lie in `0..len` when the first is at `offset`.
    pub fn within(shape: &[usize], strides: &[isize], offset: usize, len: usize) -> Result<Part> {
        let layout = Self::strided(shape, strides)?;
        let span = layout.span();
        if offset < span.start.unsigned_abs() || offset.saturating_add(span.end as usize) > len {
            return Err(invalid!(
                "shape {shape:?} with strides {strides:?} at offset {offset} reaches outside the \
                 {len} elements of the data"
            ));
        }
        Ok((layout, offset as isize))
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// The extent and stride of each axis whose stride is ever used.
    fn moving_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        let empty = self.len() == 0;
        let axes = self.shape().iter().copied().zip(self.strides().iter().copied());
        axes.filter(move |&(extent, _)| extent > 1 && !empty)
    }

    /// The offsets from the lowest element to just past the highest.
    pub fn span(&self) -> Range<isize> {
        let first = 0..isize::from(self.len() > 0);
        self.moving_axes().fold(first, |span, (extent, stride)| {
            let reach = (extent as isize - 1) * stride;
            span.start + reach.min(0)..span.end + reach.max(0)
        })
    }

    pub fn is_dense(&self) -> bool {
        let mut inner = 1;
        self.moving_axes().rev().all(|(extent, stride)| {
            let adjacent = stride == inner;
            inner *= extent as isize;
            adjacent
        })
    }

    /// Refuses the layout unless its strides, sorted by size, each clear the span of the smaller
    /// ones: the C library's rule for outputs.
    pub fn check_no_overlap(&self) -> Result<()> {
        let axes = || self.moving_axes().map(|(extent, stride)| (extent, stride.unsigned_abs()));
        for (axis, (_, stride)) in axes().enumerate() {
            let below = axes().enumerate().filter(|&(i, (_, other))| i != axis && other <= stride);
            if stride <= below.map(|(_, (extent, other))| (extent - 1) * other).sum() {
                return Err(invalid!(
                    "a mutable view with shape {:?} and strides {:?} overlaps itself",
                    self.shape(),
                    self.strides()
                ));
            }
        }
        Ok(())
    }

    /// Calls `visit` with each element's offset, in row-major order.
    pub fn for_each_offset(&self, mut visit: impl FnMut(isize)) {
        fn walk(shape: &[usize], strides: &[isize], base: isize, visit: &mut impl FnMut(isize)) {
            let offsets = (0..shape[0] as isize).map(|i| base + i * strides[0]);
            match shape {
                [_] => offsets.for_each(visit),
                _ => offsets.for_each(|offset| walk(&shape[1..], &strides[1..], offset, visit)),
            }
        }
        match (self.rank, self.len()) {
            (_, 0) => {}
            (0, _) => visit(0),
            _ => walk(self.shape(), self.strides(), 0, &mut visit),
        }
    }

    fn axis(&self, axis: i32) -> Result<usize> {
        let rank = self.rank as i32;
        if !(-rank..rank).contains(&axis) {
            return Err(invalid!("axis {axis} is out of range for shape {:?}", self.shape()));
        }
        Ok(axis.rem_euclid(rank) as usize)
    }

    pub fn transpose(mut self, a: i32, b: i32) -> Result<Part> {
        let (a, b) = (self.axis(a)?, self.axis(b)?);
        self.shape.swap(a, b);
        self.strides.swap(a, b);
        Ok((self, 0))
    }

    pub fn broadcast(self, shape: &[usize]) -> Result<Part> {
        let refusal = || invalid!("shape {:?} does not broadcast to {shape:?}", self.shape());
        let mut layout = Self { strides: [0; MAX_RANK], ..Self::dense(shape)? };
        let added = shape.len().checked_sub(self.rank).ok_or_else(refusal)?;
        for (axis, &extent) in self.shape().iter().enumerate() {
            if extent == shape[added + axis] {
                layout.strides[added + axis] = self.strides[axis];
            } else if extent != 1 {
                return Err(refusal());
            }
        }
        Ok((layout, 0))
    }

    pub fn narrow(mut self, axis: i32, range: impl RangeBounds<usize>) -> Result<Part> {
        let axis = self.axis(axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.shape[axis],
        };
        if start > end || end > self.shape[axis] {
            let shape = self.shape();
            return Err(invalid!(
                "{start}..{end} is not a range on axis {axis} of shape {shape:?}"
            ));
        }
        self.shape[axis] = end - start;
        let offset = if self.len() == 0 { 0 } else { start as isize * self.strides[axis] };
        Ok((self, offset))
    }

    pub fn select(self, axis: i32, index: usize) -> Result<Part> {
        let (mut layout, offset) = self.narrow(axis, index..=index)?;
        let axis = self.axis(axis)?;
        layout.shape.copy_within(axis + 1.., axis);
        layout.strides.copy_within(axis + 1.., axis);
        layout.rank -= 1;
        Ok((layout, offset))
    }

    /// The C description of a tensor with this layout, in CPU memory and with no data yet.
    #[inline]
    pub fn describe(&self, dtype: sys::meg_dtype) -> sys::meg_tensor {
        sys::meg_tensor {
            struct_size: size_of::<sys::meg_tensor>() as u32,
            dtype,
            data: std::ptr::null_mut(),
            device_type: sys::MEG_DEVICE_CPU,
            device_id: 0,
            rank: self.rank as i32,
            zero_point: 0,
            scale: 1.0,
            shape: self.shape.map(|extent| extent as i64),
            strides: self.strides.map(|stride| stride as i64),
        }
    }
}
