//! Stacks in a guest of another architecture, which has Python and the programs in /container.

use super::scenarios;
use crate::checks::{assert_contains, assert_json};
use crate::lab::Lab;
use crate::sites::{IN_CONTAINER, SITES_C, assert_catalog, assert_first, line_with};

scenarios! {
    stacks_of_python_and_c: Every + OwnAgent,
}

fn stacks_of_python_and_c(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --stacks auto");
    if lab.guest.lacks_fentry() {
        lab.cgroup("app", "128M");
        lab.hog("in=app take=all@64M");
        assert_json!(lab.kill(), { "allocations": null });
        let doctor = lab.sh("oomwhy doctor -o json");
        return assert_contains(&doctor, r#""check":"stacks","status":"limited""#);
    }
    let mut kill = |name: &str, command: &str| {
        lab.cgroup(name, "128M");
        lab.hog(&format!("in={name} exec {IN_CONTAINER} {command}"));
        lab.first_in("kill", name)
    };
    let python = kill("python", "/usr/bin/python3 /app/catalog.py 0.01");
    let c = kill("c", "/app/sites");
    assert_catalog(lab, &python);
    // `memset` makes no frame, so frame pointers alone would skip its caller.
    assert_first(&c, "fill", Some(line_with(SITES_C, "// cells")), 70);
    assert_first(&c, "main", Some(line_with(SITES_C, "load_cells();")), 70);
}
