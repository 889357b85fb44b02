//! What a container should ask for. Its request becomes its size too, since that is what the
//! scheduler reserves, and a limit below the old request would be refused.

use super::commands::Edit;
use super::resources::change;
use crate::diagnosis::{Change, LimitOwner};
use crate::format::spelled;
use crate::incident::Resources;

pub fn set_size(owner: &LimitOwner, bytes: u64) -> Change {
    let size = spelled(bytes, "i");
    // A container without a limit is not given one.
    let (parts, what): (&[_], _) = match owner.limit {
        Some(_) => (&["limits", "requests"], "request and limit"),
        None => (&["requests"], "request"),
    };
    let (edit, phrase) = (
        Edit { parts, size: &size },
        format!("a memory {what} of {size}"),
    );
    match owner.pod {
        Some(pod) if pod.resources.memory_request().is_some() => {
            Change::in_words(phrase + ", and room for that in the pod's own spec.resources")
        }
        Some(pod) => change(pod, pod.containers.first(), &edit, phrase),
        None => Change {
            fragment: Some(edit.fragment(&Resources::default())),
            ..Change::in_words(phrase + ", where the pod is defined")
        },
    }
}
