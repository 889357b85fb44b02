//! A symbol as its function is written in the source, without arguments.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

const MAX_NAME_BYTES: usize = 256;
/// The parser backtracks, so its time grows steeply with the depth that it may reach.
const MAX_DEPTH: u32 = 48;

pub fn demangle(symbol: &str) -> String {
    // What follows names a compiler's copy of the function: `.cold`, `.constprop.0`.
    let plain = symbol.split('.').next().unwrap_or_default();
    let mut name = Bounded::default();
    if let Some(rust) = rustc_demangle::try_demangle(symbol)
        .ok()
        .filter(|_| is_rust(symbol))
    {
        // An error only means that the name was cut.
        let _ = write!(name, "{rust:#}");
    } else if let Some(cpp) = parse_cpp(plain) {
        let options = DemangleOptions::new().no_params().no_return_type();
        let _ = cpp.structured_demangle(&mut name, &options);
    } else if let Some((module, function)) = plain.trim_start_matches('_').split_once("_MOD_") {
        let _ = write!(name, "{module}::{function}");
    }
    if name.0.is_empty() {
        let _ = name.write_str(plain);
    }
    name.0
}

/// Rust's older scheme is C++'s, with a hash as the last name.
fn is_rust(symbol: &str) -> bool {
    symbol.starts_with("_R") || symbol.contains("17h")
}

fn parse_cpp(symbol: &str) -> Option<Symbol<&str>> {
    // Without the prefix, a C function named `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(MAX_DEPTH)).ok()
}

/// A short symbol can expand without bound, so writing fails once there is enough.
#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = text.floor_char_boundary(MAX_NAME_BYTES - self.0.len());
        self.0.push_str(&text[..fitting]);
        if fitting < text.len() {
            return Err(fmt::Error);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_reads_as_in_its_source() {
        for (symbol, name) in [
            ("f", "f"),
            ("grow.constprop.0", "grow"),
            ("_ZN4mesh4loadEi.cold", "mesh::load"),
            ("_Znwm", "operator new"),
            ("_ZN5cache6insert17h0123456789abcdefE", "cache::insert"),
            ("_RNvCs1234_5cache6insert", "cache::insert"),
            ("__solver_MOD_assemble", "solver::assemble"),
            ("_Z!", "_Z!"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
        assert_eq!(demangle(&"é".repeat(500)).len(), MAX_NAME_BYTES);
    }
}
