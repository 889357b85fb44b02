use std::fmt;

const KIB: u64 = 1 << 10;
pub const MIB: u64 = KIB << 10;
pub const GIB: u64 = 1 << 30;

/// Bytes, shown to two or three digits: `310 MiB`, `1.6 GiB`.
#[derive(Debug, Clone, Copy)]
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut value = self.0 as f64;
        let mut units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].into_iter();
        let mut unit = "B";
        while value >= 1023.5
            && let Some(next) = units.next()
        {
            value /= 1024.0;
            unit = next;
        }
        let decimals = usize::from(value < 9.95 && unit != "B");
        f.pad(&format!("{value:.decimals$} {unit}"))
    }
}

/// Bytes from arithmetic on rates and shares.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the cast saturates"
)]
pub fn whole(bytes: f64) -> u64 {
    bytes.round() as u64
}

/// Reads `512M`, `512Mi`, `2g` or `1.5 GiB`. Every unit is a power of 1024, as it is to the
/// kernel, Slurm, Docker and systemd.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
    let unit = unit.trim_start().to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let shift = match unit {
        "" => Some(0),
        "k" | "ki" => Some(10),
        "m" | "mi" => Some(20),
        "g" | "gi" => Some(30),
        "t" | "ti" => Some(40),
        _ => None,
    };
    let (Ok(number), Some(shift)) = (number.parse::<f64>(), shift) else {
        return Err("a size is a number and a unit, such as 512M, 2g or 1.5GiB".into());
    };
    let bytes = number * (1u64 << shift) as f64;
    if bytes >= i64::MAX as f64 {
        return Err("that is more than any machine has".into());
    }
    Ok(whole(bytes))
}

/// `320M` or `3G`, with `suffix` after the unit.
pub fn spelled(bytes: u64, suffix: &str) -> String {
    if bytes.is_multiple_of(GIB) {
        format!("{}G{suffix}", bytes / GIB)
    } else {
        format!("{}M{suffix}", bytes.div_ceil(MIB))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_type_them() {
        for text in [
            "1536M",
            "1536Mi",
            "1536 mb",
            "1.5g",
            "1.5GiB",
            " 1610612736 ",
        ] {
            assert_eq!(parse_size(text), Ok(1536 * MIB), "{text}");
        }
        for text in [
            "",
            "G",
            "-1G",
            "1,5G",
            "1.2.3M",
            "1X",
            "1i",
            "1e3",
            "99999999T",
        ] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_show_two_or_three_digits() {
        let shown = [0, 1023, KIB, 310 * MIB, GIB - 1, 10 * GIB - 1, u64::MAX].map(Size);
        assert_eq!(
            shown.map(|size| size.to_string()),
            [
                "0 B", "1023 B", "1.0 KiB", "310 MiB", "1.0 GiB", "10 GiB", "16 EiB"
            ]
        );
    }
}
