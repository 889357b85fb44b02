//! However a text was copied or exported, it says the same.

use serde_json::json;

use super::*;

/// A stamp that a form adds takes the place of the line's own.
const STAMPED: &[&str] = &["/log_time", "/time", "/node"];

fn in_every_case(ignored: &[&str], form: impl Fn(&str) -> String) {
    assert_none(
        cases()
            .iter()
            .flat_map(|case| case.faults(&form(&case.text), ignored)),
    );
}

fn each_line(text: &str, form: impl Fn(&str) -> String) -> String {
    text.lines().map(form).collect()
}

#[test]
fn quoted_in_a_mail_from_windows() {
    in_every_case(&[], |text| {
        each_line(text, |line| format!("> > {line}\r\n"))
    });
}

#[test]
fn from_a_web_page() {
    in_every_case(&[], |text| {
        each_line(text, |line| line.replace(' ', "\u{a0}") + "  \n")
    });
}

#[test]
fn coloured() {
    in_every_case(&[], |text| {
        each_line(text, |line| format!("\x1b[0;1;38:5:185m{line}\x1b[0m\n"))
    });
}

#[test]
fn at_the_edge_of_a_window_in_a_long_log() {
    let noise = |lines| "a line about another matter, whose jobs were killed\n".repeat(lines);
    let is_chosen =
        |case: &Case| case.name.starts_with("captured-s") || case.name.starts_with("captured-k");
    let chosen: Vec<_> = cases().into_iter().filter(is_chosen).collect();
    for lines in [930, 944] {
        let padded = |case: &Case| format!("{}{}{}", noise(lines), case.text, noise(200));
        assert_none(
            chosen
                .iter()
                .flat_map(|case| case.faults(&padded(case), &[])),
        );
    }
}

/// The cases that are a kernel's log, as the messages of its lines.
fn kernel_logs() -> Vec<(Case, Vec<String>)> {
    let logs = cases()
        .into_iter()
        .filter(|case| case.name.contains("-kernel"));
    let with_messages = |case: Case| {
        let messages = case.text.lines().map(|line| {
            line.split_once("] ")
                .map_or(line, |(_, message)| message)
                .to_owned()
        });
        let messages = messages.collect();
        (case, messages)
    };
    logs.map(with_messages).collect()
}

#[test]
fn exported_by_a_log_server_in_either_order() {
    type Form = (&'static str, fn(usize, &str) -> String, &'static str);
    fn time(index: usize) -> String {
        format!("2026-03-02T09:00:00.{index:03}Z")
    }
    let forms: &[Form] = &[
        (
            "\"Time\",\"Line\"\n",
            |index, text| format!("\"{}\",\"{text}\"\n", time(index)),
            "",
        ),
        (
            "Logs\nmessage;@timestamp;host\n",
            |index, text| format!("\"{text}\";{};n1\n", time(index)),
            "",
        ),
        (
            "",
            |index, text| {
                format!(
                    "{}\n",
                    json!({ "message": text, "@timestamp": time(index) })
                )
            },
            "",
        ),
        (
            "[",
            |index, text| {
                format!(
                    "{},",
                    json!({ "line": text, "timestamp": (1_772_442_000_000 + index).to_string() })
                )
            },
            "]",
        ),
        (
            "[\n",
            |index, text| {
                format!(
                    "{:#},\n",
                    json!({ "jsonPayload": { "message": text }, "timestamp": time(index) })
                )
            },
            "]\n",
        ),
        (
            "",
            |index, text| format!("{} n1 kernel: {text}\n", time(index)),
            "",
        ),
        ("", |_, text| format!("9:00:00 AM [n1 kernel] {text}\n"), ""),
    ];
    for (case, messages) in kernel_logs() {
        for (number, (start, form, end)) in forms.iter().enumerate() {
            let mut entries: Vec<_> = messages
                .iter()
                .enumerate()
                .map(|(index, text)| form(index, text))
                .collect();
            // The last form's times don't show the order.
            for _ in 0..if number + 1 < forms.len() { 2 } else { 1 } {
                let text = format!("{start}{}{end}", entries.concat());
                let faults = case.faults(&text, STAMPED).into_iter();
                assert_none(faults.map(|fault| format!("{fault}, as {}", entries[0])));
                entries.reverse();
            }
        }
    }
}

#[test]
fn with_its_lines_run_together() {
    for (case, _) in kernel_logs() {
        assert_none(case.faults(&case.text.replace('\n', " "), &[]).into_iter());
    }
    let [kill] = &events(
        "memory: usage 4kB, limit 4kB, failcnt 1 oom-kill:constraint=CONSTRAINT_MEMCG,oom_memcg=/a,\
         task_memcg=/a,task=b,pid=7,uid=0 Memory cgroup out of memory: Killed process 7 (b) anon-rss:3kB",
    )[..] else {
        panic!("not one event");
    };
    assert_eq!(
        (
            &kill["scope"]["limit_bytes"],
            &kill["victims"][0]["anon_rss_bytes"]
        ),
        (&json!(4096), &json!(3072))
    );
}

#[test]
fn an_error_in_a_field_of_its_own_is_still_read() {
    let line =
        json!({ "time": "2026-03-02T09:00:00Z", "msg": "failed", "error": "CUDA out of memory" });
    assert_eq!(events(&line.to_string())[0]["kind"], "gpu_memory");
}

#[test]
fn a_date_in_an_export_is_read_or_kept_as_words_and_never_guessed() {
    for (written, time, log_time) in [
        ("14/03/2026 21:30:00Z", Some("2026-03-14T21:30:00Z"), None),
        (
            "3/14/2026 9:30:00 PM UTC",
            Some("2026-03-14T21:30:00Z"),
            None,
        ),
        (
            "03/03/2026T09:30:00.5+01:00",
            Some("2026-03-03T08:30:00.5Z"),
            None,
        ),
        ("02.03.2026 09:30:00", None, Some("2026-03-02 09:30:00")),
        ("2 Mar 2026 09:30:00", None, Some("2026-03-02 09:30:00")),
        (
            "Mar 2, 2026 @ 09:30:00.000",
            None,
            Some("2026-03-02 09:30:00.000"),
        ),
        ("02/03/2026 09:30:00Z", None, Some("02/03/2026 09:30:00Z")),
        ("14/03/26 9:30:00 PM", None, Some("14/03/26 9:30:00 PM")),
        ("46095.3958", None, None),
    ] {
        for message in [
            "Out of memory: Killed process 7 (a) total-vm:4kB",
            "srun: error: n1: task 0: Out Of Memory",
        ] {
            let kill = &events(&format!("Time,Line\n\"{written}\",{message}\n"))[0];
            assert_eq!(
                (
                    kill["type"].as_str(),
                    kill["time"].as_str(),
                    kill["log_time"].as_str()
                ),
                (Some("kill"), time, log_time),
                "{written}"
            );
        }
    }
}

#[test]
fn whole_numbers_written_as_floats() {
    let numbers = regex::Regex::new(r#"(?m)^(\s*"\w+": \d+)(,?)$"#).unwrap();
    in_every_case(&[], |text| numbers.replace_all(text, "$1.0$2").into());
}
