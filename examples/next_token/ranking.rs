//! The job itself: softmax and argsort, with the same code on every device.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use megenginelite::{ArgsortOptions, Device, Handle, View, Workspace};

use crate::logits::Logit;

/// The first run also starts threads, touches new pages and loads kernels.
pub const RUNS: usize = 10;

/// Each row's probabilities by token id, and its ids from the likeliest down.
pub struct Ranking<T> {
    pub probabilities: Vec<T>,
    pub order: Vec<i64>,
    width: usize,
    device: Device,
    steps: [Step; 2],
}

struct Step {
    kernel: String,
    time: Duration,
}

impl<T: Logit> Ranking<T> {
    /// Ranks host logits with shape [rows, vocabulary] on the handle's device.
    pub fn compute(handle: &Handle, logits: View<T>) -> Result<Self> {
        let logits = handle.upload(logits)?;
        let mut probabilities = handle.zeros(logits.shape())?;
        let mut order = handle.zeros(logits.shape())?;
        let descending = ArgsortOptions::new().descending(true);
        let mut workspace = Workspace::default();
        workspace.reserve(handle, handle.softmax_workspace_size(&logits, &probabilities, -1)?)?;
        workspace.reserve(handle, handle.argsort_workspace_size(&logits, &order, descending)?)?;

        let steps = [
            time(handle, || handle.softmax_into(&logits, &mut probabilities, -1, &mut workspace))?,
            // The logits, since they still tell tokens apart whose probabilities round to equal.
            time(handle, || handle.argsort_into(&logits, &mut order, descending, &mut workspace))?,
        ];
        Ok(Self {
            probabilities: handle.download(&probabilities)?,
            order: handle.download(&order)?,
            width: logits.shape()[1],
            device: handle.device(),
            steps,
        })
    }

    /// A row's token ids with their probabilities, from the likeliest down.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, T)> {
        let start = row * self.width;
        let ids = self.order[start..][..self.width].iter().map(|&id| id as usize);
        ids.map(move |id| (id, self.probabilities[start + id]))
    }

    pub fn ensure_same_order(&self, other: &Self) -> Result<()> {
        self.ensure_same(other, "ranking", |ranking, i| ranking.order[i])
    }

    pub fn ensure_same_probabilities(&self, other: &Self) -> Result<()> {
        self.ensure_same(other, "probabilities", |ranking, i| {
            let exact: f64 = ranking.probabilities[i].into();
            (!exact.is_nan()).then(|| exact.to_bits()) // all NaNs count as equal
        })
    }

    fn ensure_same<K: Eq>(
        &self,
        other: &Self,
        what: &str,
        key: fn(&Self, usize) -> K,
    ) -> Result<()> {
        if let Some(i) = (0..self.order.len()).find(|&i| key(self, i) != key(other, i)) {
            let (row, column) = (i / self.width, i % self.width);
            bail!(
                "{} and {} differ in the {what}, at [{row}, {column}]",
                self.device,
                other.device
            );
        }
        Ok(())
    }
}

fn time(handle: &Handle, mut operator: impl FnMut() -> megenginelite::Result<()>) -> Result<Step> {
    let mut best = Duration::MAX;
    for _ in 0..RUNS {
        let start = Instant::now();
        operator()?;
        handle.synchronize()?;
        best = best.min(start.elapsed());
    }
    Ok(Step { kernel: handle.last_kernel().unwrap_or_default(), time: best })
}

impl<T> fmt::Display for Ranking<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|Step { kernel, time }| {
            writeln!(f, "  {:<7} {kernel:<32} {:>9.1} µs", self.device, time.as_secs_f64() * 1e6)
        })
    }
}
