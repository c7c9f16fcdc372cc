//! What a handle can run on.

use std::fmt;
use std::str::FromStr;

use megenginelite_sys as sys;

use crate::error::{Error, Result, invalid};

/// Whether this build has the CUDA back end. [`cuda_device_count`] says whether it can run.
pub const HAS_CUDA: bool = cfg!(meg_cuda);

/// Whether this build has [`Engine::Cudnn`]. [`Handle::warm_up`](crate::Handle::warm_up) says
/// whether cuDNN loads.
pub const HAS_CUDNN: bool = cfg!(meg_cudnn);

/// The usable GPUs: 0 without the feature `cuda`, a driver or a GPU.
pub fn cuda_device_count() -> u32 {
    // SAFETY: the query has no preconditions.
    unsafe { sys::meg_cuda_device_count() as u32 }
}

/// A back end, and where its memory is.
///
/// It parses from `cpu`, `naive`, `cuda` and `cuda:1`, and displays likewise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// SIMD kernels on threads, in host memory.
    #[default]
    Cpu,
    /// Plain loops in double precision, in host memory: a slow reference, outside the same-bits
    /// promise.
    Naive,
    /// The GPU with this ordinal.
    Cuda(u32),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.pad("cpu"),
            Self::Naive => f.pad("naive"),
            Self::Cuda(ordinal) => f.pad(&format!("cuda:{ordinal}")),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "cpu" => Ok(Self::Cpu),
            "naive" => Ok(Self::Naive),
            "cuda" => Ok(Self::Cuda(0)),
            _ => name
                .strip_prefix("cuda:")
                .and_then(|ordinal| ordinal.parse().ok())
                .map(Self::Cuda)
                .ok_or_else(|| invalid!("device {name:?} is not cpu, naive, cuda or cuda:N")),
        }
    }
}

/// An instruction set of the CPU back end. All give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// Plain C, for any processor.
    Portable,
    /// AVX2 with FMA, F16C and BMI2.
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
    /// Arm's Advanced SIMD.
    Neon,
}

impl Isa {
    /// The instruction sets that this build and this processor can run, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        [Self::Portable, Self::Avx2, Self::Avx512, Self::Neon]
            .into_iter()
            // SAFETY: the query has no preconditions.
            .filter(|isa| unsafe { sys::meg_isa_available(isa.raw()) } != 0)
    }

    pub(crate) fn raw(self) -> sys::meg_isa {
        match self {
            Self::Portable => sys::MEG_ISA_PORTABLE,
            Self::Avx2 => sys::MEG_ISA_AVX2,
            Self::Avx512 => sys::MEG_ISA_AVX512,
            Self::Neon => sys::MEG_ISA_NEON,
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Portable => "portable",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
            Self::Neon => "neon",
        })
    }
}

/// Whose kernels compute a softmax.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Engine {
    /// This library's own.
    #[default]
    Native,
    /// cuDNN 9, loaded on first use. It needs the feature `cudnn` and a CUDA handle, and is outside
    /// the same-bits promise.
    Cudnn,
}

impl Engine {
    pub(crate) fn raw(self) -> sys::meg_engine {
        match self {
            Self::Native => sys::MEG_ENGINE_NATIVE,
            Self::Cudnn => sys::MEG_ENGINE_CUDNN,
        }
    }
}
