/// `SIGBUS`, or `signal 40` for one that has no name.
pub fn signal_name(number: i32) -> String {
    let name = signal_hook::low_level::signal_name(number);
    name.map_or_else(|| format!("signal {number}"), Into::into)
}
