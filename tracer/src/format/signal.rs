/// `SIGBUS`, or `signal 40` for one that has no name.
pub fn signal_name(number: i32) -> String {
    let name = signal_hook::low_level::signal_name(number);
    name.map_or_else(|| format!("signal {number}"), Into::into)
}

/// `exited with code 1` or `died of SIGBUS`, from a status as `wait` gives it.
pub fn ending(status: i32) -> String {
    match status & 0x7f {
        0 => format!("exited with code {}", status >> 8 & 0xff),
        signal => format!("died of {}", signal_name(signal)),
    }
}
