//! A parallel build: make, ninja and cargo all take `-j`.

use crate::diagnosis::{Case, Finding, Workers};
use crate::event::{Advice, Cause};
use crate::format::process_name;

pub fn advise(case: &Case, finding: &mut Finding) -> Option<()> {
    match finding.cause {
        Cause::TooManyWorkers | Cause::NodeExhausted => {
            let Workers { fit, members, .. } = Workers::of(case)?;
            let mut all = finding.advice.iter_mut();
            let fewer = all.find(|advice| advice.kind == "fewer_workers")?;
            let text = format!(
                "Build with -j{fit}. The compilers had not finished growing, so you may need fewer. \
                 A number taken from nproc counts the CPUs, and not the memory."
            );
            if members.iter().all(|member| member.is_compiler()) {
                *fewer = Advice::new("fewer_workers", text).with_setting("-j", fit);
            }
        }
        Cause::Startup | Cause::Spike | Cause::SteadyGrowth | Cause::Unknown => {
            let compiler = case.suspect().filter(|process| process.is_compiler())?;
            let name = process_name(&compiler.facts);
            let text = match case.percent(compiler.heap_bytes())? {
                85.. => format!(
                    "A lower -j would not help: one {name} filled the limit. It needs less with a \
                     lower -O, without -g or LTO, or for a smaller file."
                ),
                _ => format!("A lower -j would leave more of the limit to this {name}."),
            };
            finding.advise("large_unit", text);
        }
        _ => {}
    }
    Some(())
}
