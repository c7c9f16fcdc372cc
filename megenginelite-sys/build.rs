//! Builds the C library with CMake, and tells Cargo how to link it.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// A failure is a message for the user, which says what to do about it.
type Result<T> = std::result::Result<T, String>;

const CUDA: bool = cfg!(feature = "cuda");
const CUDNN: bool = cfg!(feature = "cudnn");

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let source = find_source()?;
    let include = source.join("include");
    println!("cargo::rerun-if-changed={}", source.display());
    println!("cargo::metadata=include={}", include.display());
    for (key, built) in [("cuda", CUDA), ("cudnn", CUDNN)] {
        if built {
            println!("cargo::metadata={key}=1");
        }
    }
    #[cfg(feature = "bindgen")]
    generate_bindings(&include, &out)?;
    if variable("DOCS_RS").is_some() {
        return Ok(());
    }

    let cache = out.join("build/CMakeCache.txt");
    // CMake reads the environment only into a new cache. Objects that are up to date survive this.
    fs::remove_file(&cache).ok();
    let prefix = configure(&source)?.build();
    println!("cargo::rustc-link-search=native={}", prefix.join("lib").display());
    println!("cargo::rustc-link-lib=static=megenginelite");
    if CUDA {
        link_cuda_runtime(&cache)?;
    }
    if env::var("CARGO_CFG_UNIX").is_ok() {
        link_system_libraries(&["m", "pthread", "dl"]);
    }
    Ok(())
}

/// Reads an environment variable, and asks for a rebuild when it changes.
fn variable(name: &str) -> Option<OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}

/// `csrc` is a symbolic link, which a checkout that has no such links turns into a text file.
fn find_source() -> Result<PathBuf> {
    ["csrc", "../csrc"]
        .into_iter()
        .filter_map(|folder| fs::canonicalize(folder).ok())
        .find(|folder| folder.join("CMakeLists.txt").is_file())
        .ok_or_else(|| "the C sources are missing: there is no csrc/ here or one folder up".into())
}

fn runs(command: &mut Command) -> bool {
    command.arg("--version").output().is_ok_and(|output| output.status.success())
}

fn configure(source: &Path) -> Result<cmake::Config> {
    require_cmake()?;
    require_c_compiler()?;
    require_make()?;
    let switch = |on| if on { "ON" } else { "OFF" };
    let mut config = cmake::Config::new(source);
    config
        .profile("Release") // unoptimised kernels would make debug builds unusably slow
        .define("CMAKE_INSTALL_LIBDIR", "lib")
        .define("MEG_SHARED", "OFF")
        .define("MEG_TESTS", "OFF")
        .define("MEG_CUDA", switch(CUDA))
        .define("MEG_CUDNN", switch(CUDNN));
    if CUDA {
        config.env("CUDACXX", find_nvcc()?);
        for name in ["CUDAARCHS", "CUDAFLAGS", "CUDAHOSTCXX"] {
            println!("cargo::rerun-if-env-changed={name}");
        }
    }
    Ok(config)
}

fn require_cmake() -> Result<()> {
    let cmake = variable("CMAKE").unwrap_or_else(|| "cmake".into());
    if runs(&mut Command::new(&cmake)) {
        return Ok(());
    }
    Err(format!(
        "megenginelite is built with CMake, but {cmake:?} does not run. Install CMake 3.22 or \
         later (`apt install cmake`, `dnf install cmake` or `brew install cmake`), and put it on \
         PATH or set CMAKE to it."
    ))
}

fn require_c_compiler() -> Result<()> {
    let reason = match cc::Build::new().cargo_warnings(false).try_get_compiler() {
        Ok(compiler) if compiler.is_like_msvc() => "MSVC is not supported".to_owned(),
        Ok(compiler) if runs(&mut compiler.to_command()) => return Ok(()),
        Ok(compiler) => format!("{:?} does not run", compiler.path()),
        Err(error) => error.to_string(),
    };
    Err(format!(
        "megenginelite needs a C compiler, but {reason}. Install GCC or Clang (`apt install \
         build-essential` or `dnf install gcc make`), and put it on PATH or set CC to it."
    ))
}

fn require_make() -> Result<()> {
    if variable("CMAKE_GENERATOR").is_some() || runs(&mut Command::new("make")) {
        return Ok(());
    }
    Err("CMake needs make, which does not run. Install it (`apt install make` or `dnf install \
         make`), or set CMAKE_GENERATOR to another build tool, such as Ninja."
        .into())
}

/// NVIDIA's installers leave nvcc off PATH, so this also looks in the toolkit's usual folder.
fn find_nvcc() -> Result<PathBuf> {
    let candidates = match variable("CUDACXX") {
        Some(chosen) => vec![chosen.into()],
        None => {
            let toolkit = variable("CUDA_PATH").unwrap_or_else(|| "/usr/local/cuda".into());
            vec![PathBuf::from("nvcc"), Path::new(&toolkit).join("bin/nvcc")]
        }
    };
    let found = candidates.iter().find(|nvcc| runs(&mut Command::new(nvcc)));
    found.cloned().ok_or_else(|| {
        format!(
            "the features `cuda` and `cudnn` need nvcc, but none of {candidates:?} runs. Install \
             the CUDA Toolkit, 13.0 or later, and put nvcc on PATH or set CUDACXX to it."
        )
    })
}

/// Links the runtime that CMake found beside the compiler, so that the two always match.
fn link_cuda_runtime(cache: &Path) -> Result<()> {
    let text = fs::read_to_string(cache).map_err(|error| format!("{cache:?}: {error}"))?;
    let folder = text
        .lines()
        .find_map(|line| Path::new(line.strip_prefix("MEG_CUDART:FILEPATH=")?).parent())
        .ok_or_else(|| format!("{cache:?} does not name the CUDA runtime, MEG_CUDART"))?;
    println!("cargo::rustc-link-search=native={}", folder.display());
    println!("cargo::rustc-link-lib=static=cudart_static");
    link_system_libraries(&["stdc++", "rt"]);
    Ok(())
}

fn link_system_libraries(names: &[&str]) {
    for name in names {
        println!("cargo::rustc-link-lib={name}");
    }
}

#[cfg(feature = "bindgen")]
fn generate_bindings(include: &Path, out: &Path) -> Result<()> {
    let bindings = bindgen::builder()
        .header(include.join("megenginelite.h").to_string_lossy())
        .allowlist_item("(meg|MEG)_.*")
        .use_core()
        .rust_target(env!("CARGO_PKG_RUST_VERSION").parse().expect("a Rust version"))
        .formatter(bindgen::Formatter::Prettyplease)
        .disable_header_comment()
        .generate_comments(false) // libclang gives an enumerator without one its neighbour's
        .layout_tests(false) // they would hold the pointer width of the machine that wrote them
        .generate()
        .map_err(|error| format!("bindgen: {error}"))?;
    // Clang takes the header's anonymous enumerations as unsigned, but the types that hold their
    // values are all int32_t. Nothing else in the header is an `unsigned int`.
    let code = bindings.to_string().replace("::core::ffi::c_uint", "i32");
    let text = format!(
        "// Generated from megenginelite.h by `scripts/check-bindings --update`.\n\n{code}"
    );
    fs::write(out.join("bindings.rs"), text).map_err(|error| format!("{out:?}: {error}"))
}
