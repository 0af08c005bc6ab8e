//! XGBoost's JSON, which has words for the numbers that JSON lacks.

use serde::de::DeserializeOwned;

/// Each word, and what serde reads in its place. `1e39` becomes infinity as an `f32`.
const WORDS: [(&[u8], &[u8]); 2] = [(b"NaN", b"null"), (b"Infinity", b"1e39")];

pub(super) fn parse<T: DeserializeOwned>(mut text: &[u8]) -> serde_json::Result<T> {
    let mut plain = Vec::with_capacity(text.len());
    let mut is_quoted = false;
    while let [byte, rest @ ..] = text {
        let before = std::mem::replace(&mut text, rest);
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => {
                plain.extend(before.iter().take(2));
                text = rest.get(1..).unwrap_or_default();
                continue;
            }
            b'N' | b'I' if !is_quoted => {
                if let Some((word, stand_in)) = WORDS.into_iter().find(|(word, _)| before.starts_with(word)) {
                    plain.extend(stand_in);
                    text = &before[word.len()..];
                    continue;
                }
            }
            _ => {}
        }
        plain.push(*byte);
    }
    serde_json::from_slice(&plain)
}
