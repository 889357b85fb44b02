//! The hook that ships as a recipe, on a real JVM.

use crate::checks::{assert_contains, assert_json, number};
use crate::lab::Lab;
use crate::scenarios::scenarios;

scenarios! {
    heap_dump_before_the_kill: One + OwnAgent,
}

const RECIPE: &str = include_str!("../../../../deploy/hooks/heap-dump.py");
/// The record that ends a whole dump: its tag, a time and a length of 0.
const END_OF_DUMP: &str = "2c0000000000000000";

fn heap_dump_before_the_kill(lab: &mut Lab) {
    lab.write("/tmp/heap-dump.py", RECIPE);
    lab.cgroup("system.slice/orders.service", "200M");
    lab.sh("chmod +x /tmp/heap-dump.py; java -version 2>&1");
    lab.start_agent(
        "oomwhy trace -o json --near-limit 80 --on-event '/tmp/heap-dump.py /disk' \
         --on-event-notify near_limit,forecast,heap_limit",
    );
    lab.hog(
        "in=system.slice/orders.service uid=1000 exec \
         java -XX:MaxDirectMemorySize=1g -cp /programs Service leak 2 >/dev/null",
    );
    let kill = lab.kill();
    lab.stop_agent();
    assert_json!(kill["victims"][0], { "uid": 1000 });
    let answer = format!("heap dump of pid {}", number(&kill["victims"][0]["pid"]));
    assert_contains(&lab.sh("cat /run/agent.log"), &answer);
    assert!(lab.of_type("loss").is_empty());

    let dump = "/disk/heap-1000.hprof";
    assert_eq!(lab.sh(&format!("head -c 18 {dump}")), "JAVA PROFILE 1.0.2");
    assert_eq!(
        lab.sh(&format!("tail -c 9 {dump} | xxd -p")).trim(),
        END_OF_DUMP
    );
    lab.sh(&format!(
        "grep -q java/nio/DirectByteBuffer {dump}; [ $(stat -c %u {dump}) = 1000 ]"
    ));
}
