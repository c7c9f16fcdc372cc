//! Turns the sys crate's metadata into `cfg` flags, and compiles the layout probe on request.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Another crate can enable the sys crate's features without ours, so ask what was built.
    for (metadata, flag) in [("CUDA", "meg_cuda"), ("CUDNN", "meg_cudnn")] {
        println!("cargo::rustc-check-cfg=cfg({flag})");
        if env::var_os(format!("DEP_MEGENGINELITE_{metadata}")).is_some() {
            println!("cargo::rustc-cfg={flag}");
        }
    }
    #[cfg(feature = "layout-probe")]
    compile_layout_probe();
}

#[cfg(feature = "layout-probe")]
fn compile_layout_probe() {
    const SOURCE: &str = "tests/api/layout_probe.c";
    let include = env::var("DEP_MEGENGINELITE_INCLUDE").expect("the sys crate names its headers");
    println!("cargo::rerun-if-changed={SOURCE}");
    println!("cargo::rerun-if-changed={include}");
    cc::Build::new().file(SOURCE).include(include).compile("meg_layout_probe");
}
