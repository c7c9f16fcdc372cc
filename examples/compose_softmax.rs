//! Softmax and its gradient, composed from reduce and elemwise in one reused workspace, then
//! checked against the fused operators and timed beside them. It runs on the CPU, and on a GPU if
//! there is one, and fails on a mismatch.
//!
//! `cargo run --release [--features cuda] --example compose_softmax`

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use megenginelite::elemwise::{Elemwise, InPlace, exp, mul, sub, true_div};
use megenginelite::{Handle, ReduceOptions, Reduction, Tensor, Workspace, cuda_device_count};

type Matrix = Tensor<f32>;

/// Rows and columns: attention scores, then GPT-2's logits.
const SHAPES: [[usize; 2]; 2] = [[4096, 1024], [16, 50257]];

/// The largest difference allowed, as a fraction of the element's probability. Either side's sum
/// may err by 2^-17, and its other steps by less than that together.
const TOLERANCE: f32 = 1.0 / 32768.0;

const LAST_AXIS: ReduceOptions = ReduceOptions::new().axis(-1).keepdims(true);

/// Runs operators in one workspace, which grows to the largest need. After the first pass, nothing
/// allocates.
struct Steps<'a> {
    handle: &'a Handle,
    workspace: Workspace,
}

impl Steps<'_> {
    fn reserve(&mut self, size: usize) -> Result<&mut Workspace> {
        self.workspace.reserve(self.handle, size)?;
        Ok(&mut self.workspace)
    }

    fn reduce(&mut self, mode: Reduction, x: &Matrix, per_row: &mut Matrix) -> Result<()> {
        let size = self.handle.reduce_workspace_size(mode, x, &*per_row, LAST_AXIS)?;
        Ok(self.handle.reduce_into(mode, x, per_row, LAST_AXIS, self.reserve(size)?)?)
    }

    fn map(&mut self, function: Elemwise<f32>, y: &mut Matrix) -> Result<()> {
        let size = self.handle.elemwise_workspace_size(function, &*y)?;
        Ok(self.handle.elemwise_into(function, y, self.reserve(size)?)?)
    }

    /// `y = exp(x - max(x)) / sum(exp(x - max(x)))`
    fn softmax(&mut self, x: &Matrix, per_row: &mut Matrix, y: &mut Matrix) -> Result<()> {
        self.reduce(Reduction::Max, x, per_row)?;
        self.map(sub(x, &*per_row), y)?;
        self.map(exp(InPlace), y)?;
        self.reduce(Reduction::Sum, y, per_row)?;
        self.map(true_div(InPlace, &*per_row), y)
    }

    /// `dx = y * (dy - sum(y * dy))`
    fn gradient(
        &mut self,
        y: &Matrix,
        dy: &Matrix,
        per_row: &mut Matrix,
        dx: &mut Matrix,
    ) -> Result<()> {
        self.map(mul(y, dy), dx)?;
        self.reduce(Reduction::Sum, dx, per_row)?;
        self.map(sub(dy, &*per_row), dx)?;
        self.map(mul(y, InPlace), dx)
    }
}

fn main() -> Result<()> {
    let mut handles = vec![Handle::cpu()?];
    if cuda_device_count() > 0 {
        handles.push(Handle::cuda(0)?);
    } else {
        println!("No GPU: it needs the feature `cuda`, a driver and a device.");
    }
    println!("device  shape          operator     fused µs  composed µs  ratio  difference");
    for handle in &handles {
        let mut steps = Steps { handle, workspace: Workspace::default() };
        for shape in SHAPES {
            compare(&mut steps, shape)?;
        }
    }
    Ok(())
}

fn compare(steps: &mut Steps, shape: [usize; 2]) -> Result<()> {
    let handle = steps.handle;
    let (x, dy) = (noise(handle, shape, 8.0, 1)?, noise(handle, shape, 1.0, 2)?);
    let (mut y, mut dx) = (handle.zeros(&shape)?, handle.zeros(&shape)?);
    let (mut composed, mut per_row) = (handle.zeros(&shape)?, handle.zeros(&[shape[0], 1])?);

    let scratch = steps.reserve(handle.softmax_workspace_size(&x, &y, -1)?)?;
    let times = [
        time(handle, || Ok(handle.softmax_into(&x, &mut y, -1, scratch)?))?,
        time(handle, || steps.softmax(&x, &mut per_row, &mut composed))?,
    ];
    report(handle, "softmax", shape, times, difference(handle, &y, &composed, &y)?)?;

    let scratch = steps.reserve(handle.softmax_backward_workspace_size(&y, &dy, &dx, -1)?)?;
    let times = [
        time(handle, || Ok(handle.softmax_backward_into(&y, &dy, &mut dx, -1, scratch)?))?,
        time(handle, || steps.gradient(&y, &dy, &mut per_row, &mut composed))?,
    ];
    report(handle, "gradient", shape, times, difference(handle, &dx, &composed, &y)?)
}

/// Repeatable values between `-bound` and `bound`.
fn noise(handle: &Handle, shape: [usize; 2], bound: f32, mut state: u32) -> Result<Matrix> {
    let next = |_| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        bound * (state as i32 as f32 / i32::MAX as f32)
    };
    let values: Vec<f32> = (0..shape[0] * shape[1]).map(next).collect();
    Ok(handle.upload(&values)?.reshape(&shape)?)
}

/// The largest `|a - b| / unit`, or NaN if there is one. The host computes it, so that the check
/// does not rest on the operators that it checks.
fn difference(handle: &Handle, a: &Matrix, b: &Matrix, unit: &Matrix) -> Result<f32> {
    let (a, b, unit) = (handle.download(a)?, handle.download(b)?, handle.download(unit)?);
    let differences = a.iter().zip(b).zip(unit).map(|((a, b), unit)| ((a - b) / unit).abs());
    Ok(differences.max_by(f32::total_cmp).unwrap_or(0.0))
}

/// The time of one call, from the fastest of a few batches. A batch waits for its work.
fn time(handle: &Handle, mut call: impl FnMut() -> Result<()>) -> Result<Duration> {
    const BATCHES: u32 = 5;
    const CALLS: u32 = 5;
    let mut best = Duration::MAX;
    for _ in 0..BATCHES {
        handle.synchronize()?;
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call())?;
        handle.synchronize()?;
        best = best.min(start.elapsed() / CALLS);
    }
    Ok(best)
}

fn report(
    handle: &Handle,
    name: &str,
    shape: [usize; 2],
    times: [Duration; 2],
    difference: f32,
) -> Result<()> {
    let (device, shape) = (handle.device(), format!("{shape:?}"));
    let [fused, composed] = times.map(|time| time.as_secs_f64() * 1e6);
    let ratio = composed / fused;
    println!(
        "{device:<7} {shape:<14} {name:<9} {fused:>11.1} {composed:>12.1} {ratio:>6.1} \
         {difference:>11.1e}"
    );
    ensure!(
        difference <= TOLERANCE,
        "the composed {name} of {shape} on {device} differs from the fused one by {difference:e}, \
         over the {TOLERANCE:e} allowed"
    );
    Ok(())
}
