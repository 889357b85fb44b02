//! Kubernetes' quantities, in which `M` is a million and `m` a thousandth.

/// Reads `320Mi`, `1G`, `1.5Gi`, `129e6` or `1500m`, rounding up as Kubernetes does.
pub fn parse_quantity(text: &str) -> Option<u64> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = text.split_at(end.unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let binary = BINARY.iter().zip(1..).find(|(unit, _)| **unit == suffix);
    let decimal = DECIMAL.iter().zip(-3..).find(|(unit, _)| **unit == suffix);
    let (shift, exponent): (u32, i32) = match (binary, decimal) {
        (Some((_, rank)), _) => (10 * rank, 0),
        (_, Some((_, rank))) => (0, 3 * rank),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let exponent = exponent.checked_sub(fraction.len().try_into().ok()?)?;
    let scale = 10u128.checked_pow(exponent.unsigned_abs())?;
    let scaled = digits.checked_mul(1 << shift)?;
    let bytes = match exponent {
        0.. => scaled.checked_mul(scale)?,
        _ => scaled.div_ceil(scale),
    };
    bytes.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_kubernetes_reads_them() {
        for (text, bytes) in [
            ("320Mi", 320 << 20),
            ("1.5Gi", 3 << 29),
            ("1G", 1_000_000_000),
            ("129e6", 129_000_000),
            ("1E", 1_000_000_000_000_000_000),
            ("1288490188800m", 1_288_490_189),
            ("+4096", 4096),
        ] {
            assert_eq!(parse_quantity(text), Some(bytes), "{text}");
        }
        for text in ["", "Mi", "-1", "1K", "1mi", "1.2.3", "1e999", "16Ei"] {
            assert_eq!(parse_quantity(text), None, "{text}");
        }
    }
}
