//! The raw C ABI of megenginelite, built from source and linked statically.
//!
//! `csrc/include/megenginelite.h` documents each item, and the crate `megenginelite` is the safe
//! interface. Build scripts of direct dependents get the header's folder as
//! `DEP_MEGENGINELITE_INCLUDE`, and see `DEP_MEGENGINELITE_CUDA` and `DEP_MEGENGINELITE_CUDNN` set
//! when those parts are built.
#![no_std]
#![allow(non_camel_case_types)]

#[cfg(feature = "bindgen")]
include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
#[cfg(not(feature = "bindgen"))]
include!("bindings.rs");
