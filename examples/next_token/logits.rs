//! Reads logits from .safetensors and .npy files.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use megenginelite::{Float, Handle, Tensor, View, bf16, f16};
use npyz::{NpyFile, NpyHeader, TypeChar};
use safetensors::{Dtype, SafeTensors};

/// The types that logits are ranked in.
pub trait Logit: Float + Into<f64> {}
impl Logit for f32 {}
impl Logit for f64 {}

/// f16 and bf16 widen exactly to f32, which has the digits that small probabilities need.
pub enum Logits {
    F32(Rows<f32>),
    F64(Rows<f64>),
}

impl Logits {
    pub fn labels_mut(&mut self) -> &mut Vec<String> {
        match self {
            Self::F32(rows) => &mut rows.labels,
            Self::F64(rows) => &mut rows.labels,
        }
    }
}

/// Host logits with shape [rows, vocabulary], and a name for each row.
pub struct Rows<T> {
    pub values: Tensor<T>,
    pub labels: Vec<String>,
}

impl<T: Logit> Rows<T> {
    /// Picks the rows that predict a next token, from a tensor with any strides.
    fn new(stored: View<T>) -> Result<Self> {
        ensure!(!stored.is_empty(), "the tensor is empty, with shape {:?}", stored.shape());
        let (rows, labels): (_, Vec<_>) = match *stored.shape() {
            [_] => (stored, vec!["row 0".into()]),
            [rows, _] => (stored, (0..rows).map(|row| format!("row {row}")).collect()),
            [batch, seq, _] => {
                let label = |row| format!("sequence {row}, position {}", seq - 1);
                (stored.select(1, seq - 1)?, (0..batch).map(label).collect())
            }
            ref shape => {
                bail!("the shape is {shape:?}, not [vocab], [rows, vocab] or [batch, seq, vocab]")
            }
        };
        let shape = [labels.len(), rows.len() / labels.len()];
        Ok(Self { values: Handle::cpu()?.upload(rows)?.reshape(&shape)?, labels })
    }

    pub fn width(&self) -> usize {
        self.values.shape()[1]
    }
}

/// Reads the file, in the format that its extension names.
pub fn read(path: &Path, tensor: Option<&str>) -> Result<Logits> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("safetensors") => from_safetensors(&fs::read(path)?, tensor),
        Some("npy") if tensor.is_some() => bail!("a .npy file has no named tensors for --tensor"),
        Some("npy") => from_npy(&fs::read(path)?),
        _ => bail!("the name must end in .safetensors or .npy"),
    }
}

pub fn from_safetensors(bytes: &[u8], name: Option<&str>) -> Result<Logits> {
    let file =
        SafeTensors::deserialize(bytes).context("it is truncated, or not a safetensors file")?;
    let mut names = file.names();
    names.sort_unstable();
    let name = match (name, names.as_slice()) {
        (_, []) => bail!("it holds no tensors"),
        (None, &[only]) => only,
        (name, _) => name.unwrap_or("logits"),
    };
    let Ok(tensor) = file.tensor(name) else {
        bail!("it has no tensor {name:?}; choose one of {names:?} with --tensor");
    };
    let (data, shape) = (tensor.data(), tensor.shape());
    Ok(match tensor.dtype() {
        Dtype::F32 => Logits::F32(decode(data, shape, f32::from_le_bytes)?),
        Dtype::F16 => Logits::F32(decode(data, shape, |bits| f16::from_le_bytes(bits).into())?),
        Dtype::BF16 => Logits::F32(decode(data, shape, |bits| bf16::from_le_bytes(bits).into())?),
        Dtype::F64 => Logits::F64(decode(data, shape, f64::from_le_bytes)?),
        other => bail!("tensor {name:?} has dtype {other}, not F32, F16, BF16 or F64"),
    })
}

fn decode<T: Logit, const N: usize>(
    data: &[u8],
    shape: &[usize],
    element: fn([u8; N]) -> T,
) -> Result<Rows<T>> {
    let elements = data.chunks_exact(N).map(|bytes| element(bytes.try_into().expect("N bytes")));
    Rows::new(View::new(&elements.collect::<Vec<_>>(), shape)?)
}

fn from_npy(mut bytes: &[u8]) -> Result<Logits> {
    let header =
        NpyHeader::from_reader(&mut bytes).context("it is truncated, or not a .npy file")?;
    let npyz::DType::Plain(dtype) = header.dtype() else {
        bail!("it holds records, not floats");
    };
    Ok(match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Float, 2) => Logits::F32(read_npy::<f16, _>(header, bytes)?),
        (TypeChar::Float, 4) => Logits::F32(read_npy::<f32, _>(header, bytes)?),
        (TypeChar::Float, 8) => Logits::F64(read_npy::<f64, _>(header, bytes)?),
        (TypeChar::RawData, 2) => bail!(
            "its dtype is {dtype}, untyped bytes, as NumPy saves bfloat16; convert it to float32 \
             first, or save it as .safetensors"
        ),
        _ => bail!("its dtype is {dtype}, not a float of 2, 4 or 8 bytes"),
    })
}

/// npyz handles the byte order, and a view's strides the Fortran order.
fn read_npy<Stored, T>(header: NpyHeader, mut data: &[u8]) -> Result<Rows<T>>
where
    Stored: npyz::Deserialize + Into<T>,
    T: Logit,
{
    let shape: Vec<_> = header.shape().iter().map(|&extent| extent as usize).collect();
    let strides: Vec<_> = header.strides().iter().map(|&stride| stride as isize).collect();
    let elements = NpyFile::with_header(header, &mut data)
        .data::<Stored>()?
        .map(|element| element.map(Into::into))
        .collect::<Result<Vec<T>, _>>()
        .with_context(|| format!("it is truncated, with too little data for shape {shape:?}"))?;
    ensure!(data.is_empty(), "{} bytes follow its array; save one array to a file", data.len());
    Rows::new(View::strided(&elements, &shape, &strides, 0)?)
}
