use std::fmt;

use half::{bf16, f16};
use megenginelite_sys as sys;

mod sealed {
    /// Only for types with no padding and no invalid bit pattern, whose zero is all zero bits:
    /// the crate reads back as `Self` whatever bytes a kernel or a copy has left.
    pub trait Sealed {}
}

/// A type that tensors can hold. The trait is sealed.
pub trait Element: sealed::Sealed + Copy + fmt::Debug + Send + Sync + 'static {
    /// The type as a value.
    const DTYPE: DType;
}

/// The float and integer elements.
pub trait Number: Element {}

/// `f32`, [`struct@f16`], [`bf16`] and `f64`.
pub trait Float: Number {}

/// `i32` and `i64`.
pub trait IndexType: Number {}

macro_rules! dtypes {
    ($($variant:ident = $raw:ident, $element:ident: $($class:ident)+;)*) => {
        /// An element type, as a value. It displays as the Rust type's name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($element), "`")] $variant,)*
        }

        impl DType {
            pub(crate) const fn raw(self) -> sys::meg_dtype {
                match self {
                    $(Self::$variant => sys::$raw,)*
                }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => stringify!($element),)*
                })
            }
        }

        $(
            impl sealed::Sealed for $element {}
            impl Element for $element {
                const DTYPE: DType = DType::$variant;
            }
            $(impl $class for $element {})+
        )*
    };
}

dtypes! {
    F32 = MEG_DTYPE_F32, f32: Number Float;
    F16 = MEG_DTYPE_F16, f16: Number Float;
    BF16 = MEG_DTYPE_BF16, bf16: Number Float;
    F64 = MEG_DTYPE_F64, f64: Number Float;
    I8 = MEG_DTYPE_I8, i8: Number;
    I16 = MEG_DTYPE_I16, i16: Number;
    I32 = MEG_DTYPE_I32, i32: Number IndexType;
    I64 = MEG_DTYPE_I64, i64: Number IndexType;
    U8 = MEG_DTYPE_U8, u8: Number;
    U16 = MEG_DTYPE_U16, u16: Number;
    U32 = MEG_DTYPE_U32, u32: Number;
    U64 = MEG_DTYPE_U64, u64: Number;
}
