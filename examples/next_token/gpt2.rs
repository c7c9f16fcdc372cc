//! The embedded data: GPT-2's vocabulary, and its logits for a few prompts. See data/README.md.

use anyhow::Result;
use safetensors::SafeTensors;

use crate::logits::{self, Logits};

const PROMPTS: &str = include_str!("data/prompts.txt");
const LOGITS: &[u8] = include_bytes!("data/logits.safetensors");
const VOCABULARY: &[u8] = include_bytes!("data/vocabulary.safetensors");

/// The logits after each prompt, labelled with the prompt.
pub fn logits(tensor: Option<&str>) -> Result<Logits> {
    let mut logits = logits::from_safetensors(LOGITS, tensor)?;
    *logits.labels_mut() = PROMPTS.lines().map(|prompt| quote(prompt.as_bytes())).collect();
    Ok(logits)
}

/// Each token's bytes, by id.
pub struct Vocabulary(Vec<&'static [u8]>);

impl Vocabulary {
    pub fn load() -> Result<Self> {
        let file = SafeTensors::deserialize(VOCABULARY)?;
        let mut rest = file.tensor("bytes")?.data();
        let tokens = file.tensor("lengths")?.data().iter().map(|&length| {
            let token;
            (token, rest) = rest.split_at(length.into());
            token
        });
        Ok(Self(tokens.collect()))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn quote(&self, id: usize) -> String {
        quote(self.0[id])
    }
}

/// Text that is safe to print. A token can hold control characters, or a part of a character.
fn quote(bytes: &[u8]) -> String {
    format!("{:?}", bstr::BStr::new(bytes))
}
