//! Which addresses, or entries, stand for the rest.

/// Numbers below `len`, of which any first few are spread evenly: the multiples of the golden ratio.
pub fn spread(len: u64) -> impl Iterator<Item = u64> {
    let fractions = (1..).map(|index: u64| index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    fractions.map(move |fraction| ((u128::from(fraction) * u128::from(len)) >> 64) as u64)
}

/// Every number below `len` if there are at most `most`, or else that many of them.
pub fn all_or_some(len: u64, most: u64) -> impl Iterator<Item = u64> {
    let numbers = (0..len.min(most)).zip(spread(len));
    numbers.map(move |(in_order, chosen)| if len <= most { in_order } else { chosen })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_first_few_numbers_are_spread_evenly() {
        for count in [50, 200, 1000] {
            for tenth in 0..10 {
                let inside = spread(1000).take(count).filter(|n| n / 100 == tenth);
                assert!(inside.count().abs_diff(count / 10) <= 2);
            }
        }
    }
}
