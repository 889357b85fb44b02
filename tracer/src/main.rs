//! oomwhy explains out-of-memory kills. `docs/architecture.md` maps the modules.

mod event;
mod incident;
mod kernel_log;
#[cfg(test)]
mod testing;
mod words;
mod workload;

fn main() {
    println!("{}", serde_json::to_string(&event::schema()).unwrap());
}
