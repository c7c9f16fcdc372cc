//! Prints the host time of calls so small that it is all overhead: `cargo bench --bench overhead`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use megenginelite::elemwise::add;
use megenginelite::{Handle, Reduction, Result, Workspace, cuda_device_count};

/// Few enough that a GPU's launch queue never fills and blocks the host.
const CALLS_PER_BATCH: u32 = 200;
const BATCHES: u32 = 200;

fn main() -> Result<()> {
    println!("Host time per call on f32 [8], the best of {BATCHES} batches of {CALLS_PER_BATCH}");
    measure(&Handle::cpu()?)?;
    if cuda_device_count() > 0 {
        measure(&Handle::cuda(0)?)?;
    }
    Ok(())
}

fn measure(handle: &Handle) -> Result<()> {
    let x = &handle.upload(&[3.0_f32, 1.0, 4.0, 1.0, 5.0, 9.0, 2.0, 6.0])?;
    let mut y = handle.softmax(x, -1)?;
    let mut order = handle.argsort(x, -1)?;
    let mut sum = handle.reduce(Reduction::Sum, x, -1)?;
    let mut workspace = Workspace::default();
    workspace.reserve(handle, handle.softmax_workspace_size(x, &y, -1)?)?;
    workspace.reserve(handle, handle.softmax_backward_workspace_size(x, x, &y, -1)?)?;
    workspace.reserve(handle, handle.argsort_workspace_size(x, &order, -1)?)?;
    workspace.reserve(handle, handle.argsort_backward_workspace_size(x, &order, &y, -1)?)?;
    workspace.reserve(handle, handle.reduce_workspace_size(Reduction::Sum, x, &sum, -1)?)?;
    workspace.reserve(handle, handle.elemwise_workspace_size(add(x, x), &y)?)?;
    workspace.reserve(handle, handle.copy_workspace_size(x, &y)?)?;

    time(handle, "softmax_into", || handle.softmax_into(x, &mut y, -1, &mut workspace))?;
    time(handle, "softmax_backward_into", || {
        handle.softmax_backward_into(x, x, &mut y, -1, &mut workspace)
    })?;
    time(handle, "argsort_into", || handle.argsort_into(x, &mut order, -1, &mut workspace))?;
    time(handle, "argsort_backward_into", || {
        handle.argsort_backward_into(x, &order, &mut y, -1, &mut workspace)
    })?;
    time(handle, "reduce_into", || {
        handle.reduce_into(Reduction::Sum, x, &mut sum, -1, &mut workspace)
    })?;
    time(handle, "elemwise_into", || handle.elemwise_into(add(x, x), &mut y, &mut workspace))?;
    time(handle, "copy_into", || handle.copy_into(x, &mut y, &mut workspace))?;
    time(handle, "softmax", || handle.softmax(x, -1))?;
    // Everything but the kernel or its launch: the same checks and the same plan.
    time(handle, "softmax_workspace_size", || handle.softmax_workspace_size(x, &y, -1))
}

fn time<T>(handle: &Handle, name: &str, mut call: impl FnMut() -> Result<T>) -> Result<()> {
    let mut best = Duration::MAX;
    for _ in 0..BATCHES {
        let start = Instant::now();
        for _ in 0..CALLS_PER_BATCH {
            black_box(black_box(&mut call)()?);
        }
        best = best.min(start.elapsed() / CALLS_PER_BATCH);
        handle.synchronize()?;
    }
    let kernel = handle.last_kernel().unwrap_or_default();
    println!("{:<7} {name:<23} {:>6} ns  {kernel}", handle.device(), best.as_nanos());
    Ok(())
}
