//! Flags that take one of a few words.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::render::Format;

pub fn choice(word: &'static str, help: &'static str) -> PossibleValue {
    PossibleValue::new(word).help(help)
}

/// What `ValueEnum` would derive, for types that know nothing of clap.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(PossibleValue, T); N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.clone().map(|(word, _)| word)).try_map(move |given| {
        let chosen = choices.iter().find(|(word, _)| word.matches(&given, false));
        chosen
            .map(|&(_, value)| value)
            .ok_or("it is not one of the choices")
    })
}

pub fn format() -> impl TypedValueParser<Value = Format> {
    one_of([
        (choice("text", "For people"), Format::Text),
        (
            choice("json", "One event a line; see `oomwhy schema`"),
            Format::Json,
        ),
    ])
}
