use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::errand::Address;
use super::sink::{audience, owners_view};
use super::{Roster, claims, meeting};
use crate::assembly::EndedCgroup;
use crate::event::{self, Constraint, KillerKind, Slurm, Source};
use crate::history::PersonalHistory;
use crate::host::{Cgroup, Procfs};
use crate::incident::{Account, CmdlinePolicy, Environment, Incident, Job, Kind, Process};
use crate::words::{GIB, MIB};
use crate::workload::{JobPath, leads_to_jobs};
use crate::{diagnosis, workload};

const ROOT: &str = "/system.slice/slurmstepd.scope";

fn environment(variables: &str) -> Environment {
    Environment::parse(variables.replace(' ', "\0").as_bytes())
}

fn place(below_root: &str) -> JobPath {
    JobPath::parse(&format!("{ROOT}/{below_root}")).unwrap()
}

/// A job that the scout has met. Its owner's uid is 1000 more than its id.
fn enrol(roster: &Roster, id: u32, limit: Option<u64>, variables: &str) {
    let place = place(&format!("job_{id}"));
    roster.tally(&place, id.into(), |it| {
        (it.born, it.limit) = (Some(Duration::ZERO), limit);
    });
    roster.amend(&place, |job| {
        job.script_pid = Some(1);
        claims::add(
            job,
            &environment(&format!("SLURM_JOB_NAME=name-{id} {variables}")),
        );
        (job.facts.uid, job.facts.user) = (Some(1000 + id), Some(format!("user-{id}")));
        job.owner = Some(Account {
            uid: 1000 + id,
            gid: 100,
            groups: Vec::new(),
        });
    });
}

fn task(job: u32, number: u32, mib: u64, variables: &str) -> Process {
    let facts = event::Process {
        pid: Some(100 * job + number),
        comm: Some(format!("program{job}x")),
        uid: Some(1000 + job),
        cgroup: Some(format!("{ROOT}/job_{job}/step_0/user/task_{number}")),
        anon_rss_bytes: Some(mib * MIB),
        ..event::Process::default()
    };
    Process {
        environment: Some(environment(variables)),
        ..facts.into()
    }
}

/// The first process dies at the limit of a cgroup, or else of a node of 16 GiB.
fn kill(roster: &Roster, limit: Option<(&str, u64)>, processes: Vec<Process>) -> Incident {
    let mut incident = Incident::new(Kind::Kill(KillerKind::Kernel), Source::Ebpf);
    incident.uptime = Some(Duration::from_secs(9));
    let scope = &mut incident.scope;
    scope.node_total_bytes = Some(16 * GIB);
    scope.constraint = Some(limit.map_or(Constraint::Global, |_| Constraint::Memcg));
    scope.cgroup = limit.map(|it| format!("{ROOT}/{}", it.0));
    scope.limit_bytes = Some(limit.map_or(16 * GIB, |it| it.1));
    incident.victims.push(processes[0].clone());
    incident.consumers = processes;
    workload::attribute(&mut incident);
    roster.add_to(&mut incident);
    diagnosis::diagnose(&mut incident);
    incident
}

fn advice(incident: &Incident) -> String {
    let advice = &incident.diagnosis.as_ref().unwrap().advice;
    advice
        .iter()
        .map(|it| format!("{}: {}\n", it.kind, it.text))
        .collect::<Vec<_>>()
        .concat()
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part)
            .unwrap_or_else(|| panic!("{part:?} is not next in {text}"))
            .1
    });
}

fn slurm_of_victim(incident: &Incident) -> Slurm {
    incident.victims[0]
        .facts
        .workload
        .clone()
        .unwrap()
        .slurm
        .unwrap()
}

fn end(roster: &Roster, below_root: &str, id: u64, peak_bytes: u64) {
    assert!(roster.end(&EndedCgroup {
        id,
        path: Some(format!("{ROOT}/{below_root}")),
        at: Duration::from_secs(10),
        limit_bytes: Some(8 * GIB),
        peak_bytes,
    }));
}

#[test]
fn only_cgroups_that_slurm_made_get_anyone_told() {
    for (path, has_summary, leads) in [
        ("/", None, true),
        ("/hpc.slice/hpc-a.slice", None, true),
        ("/slurm_n1/uid_7", None, true),
        ("/slurm/uid_7/job_4", Some(true), true),
        ("/slurm/uid_7/job_4/step_0", Some(true), false),
        ("/slurm/uid_7/job_4/step_0/user", Some(false), false),
        ("/system.slice/slurmstepd.scope/system", None, false),
        (
            "/system.slice/slurmstepd.scope/sEKNKTV3WPV500",
            Some(true),
            true,
        ),
        (
            "/system.slice/slurmstepd.scope/job_4/step_0",
            Some(false),
            true,
        ),
        (
            "/system.slice/slurmstepd.scope/job_4/step_0/user",
            Some(true),
            false,
        ),
        (
            "/system.slice/slurmstepd.scope/job_4/step_0/slurm",
            Some(false),
            false,
        ),
        (
            "/system.slice/docker-1.scope/slurm/uid_7/job_4",
            None,
            false,
        ),
        (
            "/system.slice/delegated.service/slurmstepd.scope/job_4",
            None,
            false,
        ),
        (
            "/user.slice/user-7.slice/slurmstepd.scope/job_4",
            None,
            false,
        ),
    ] {
        let found = JobPath::parse(path).map(|it| it.has_summary);
        assert_eq!((found, leads_to_jobs(path)), (has_summary, leads), "{path}");
    }
    let nested = place("job_4/step_0/user/task_0/slurm/uid_8/job_5");
    assert_eq!(nested.job(), format!("{ROOT}/job_4"));
}

#[test]
fn a_victims_variables_change_only_its_rank() {
    let roster = Roster::default();
    enrol(
        &roster,
        7,
        Some(GIB),
        "SLURM_ARRAY_JOB_ID=5 SLURM_ARRAY_TASK_ID=2",
    );
    let lies = "SLURM_JOB_ID=1 SLURM_JOB_NAME=x SLURM_ARRAY_JOB_ID=1 SLURM_ARRAY_TASK_ID=1";
    for (variables, rank) in [
        ("", None),
        ("SLURM_PROCID=1 RANK=9", Some(1)),
        ("SLURM_PROCID=1 OMPI_COMM_WORLD_RANK=2", Some(2)),
        (
            "SLURM_PROCID=1 PMI_RANK=1 TORCHELASTIC_RUN_ID=a RANK=9",
            Some(9),
        ),
    ] {
        let victim = task(7, 0, 900, &format!("{lies} {variables}"));
        let slurm = slurm_of_victim(&kill(&roster, Some(("job_7", GIB)), vec![victim]));
        assert_eq!(
            (slurm.rank, slurm.job_id, slurm.typed_id()),
            (rank, Some(7), "5_2".into())
        );
        assert_eq!(slurm.job_name.unwrap(), "name-7");
    }
}

#[test]
fn ids_that_cannot_be_a_jobs_own_are_dropped() {
    for (variables, id) in [
        ("SLURM_JOB_ID_HET_GROUP_0=6 SLURM_HET_SIZE=2", "6+1"),
        ("SLURM_JOB_ID_HET_GROUP_0=2 SLURM_HET_SIZE=2", "7"),
        ("SLURM_ARRAY_JOB_ID=8 SLURM_ARRAY_TASK_ID=1", "7"),
        ("SLURM_ARRAY_JOB_ID=6 SLURM_ARRAY_TASK_ID=x", "7"),
    ] {
        let roster = Roster::default();
        enrol(&roster, 7, None, variables);
        assert_eq!(roster.job(&place("job_7")).facts.typed_id(), id);
    }
}

#[test]
fn a_request_is_the_whole_jobs_and_its_own_components() {
    let het = "SLURM_JOB_ID_HET_GROUP_0=6 SLURM_HET_SIZE=2 SLURM_MEM_PER_CPU=1";
    for (variables, expected) in [
        (
            format!("{het} SLURM_MEM_PER_NODE_HET_GROUP_1=1024"),
            Some(GIB),
        ),
        ("SLURM_MEM_PER_NODE=512".into(), None),
        (
            "SLURM_MEM_PER_CPU=512 SLURM_CPUS_ON_NODE=2".into(),
            Some(GIB),
        ),
        ("SLURM_MEM_PER_CPU=512 SLURM_CPUS_ON_NODE=1".into(), None),
    ] {
        let mut job = Job::clone(&Roster::default().job(&place("job_7")));
        job.limit = Some(GIB);
        claims::add(&mut job, &environment(&variables));
        assert_eq!(job.facts.memory_request_bytes, expected, "{variables}");
    }
}

#[test]
fn a_job_that_dies_unmet_is_its_victims_and_never_roots() {
    for (uid, owner) in [(1007, Some(1007)), (0, None)] {
        let mut victim = task(7, 0, 900, "SLURM_JOB_NAME=quick");
        victim.facts.uid = Some(uid);
        let incident = kill(&Roster::default(), Some(("job_7", GIB)), vec![victim]);
        assert_eq!(
            audience(&incident)[0].owner.as_ref().map(|it| it.uid),
            owner
        );
    }
}

#[test]
fn advice_uses_the_jobs_own_option() {
    for (variables, limit, expected) in [
        (
            "SLURM_MEM_PER_NODE=4096",
            ("job_7", 4 * GIB),
            "Try --mem=6G.",
        ),
        // AllowedRAMSpace=200
        (
            "SLURM_MEM_PER_NODE=2048",
            ("job_7", 4 * GIB),
            "Try --mem=3G.",
        ),
        (
            "SLURM_MEM_PER_CPU=512",
            ("job_7", 4 * GIB),
            "Try --mem-per-cpu=768M.",
        ),
        (
            "SLURM_MEM_PER_GPU=2048",
            ("job_7", 4 * GIB),
            "Try --mem-per-gpu=3G.",
        ),
        (
            "SLURM_MEM_PER_NODE=4096",
            ("job_7/step_0/user", 4 * GIB),
            "Try --mem=6G.",
        ),
        (
            "SLURM_MEM_PER_NODE=4096",
            ("job_7/step_0/user", GIB),
            "Try --mem=1536M on this step's srun.",
        ),
        (
            "SLURM_MEM_PER_NODE=4096",
            ("job_7/step_0/user", 3 * GIB),
            "srun, and as much for the job.",
        ),
        (
            "SLURM_MEM_PER_CPU=512",
            ("job_7/step_0/user", GIB),
            "Try --mem-per-cpu=768M, or --mem=1536M on",
        ),
        (
            "SLURM_MEM_PER_NODE=0",
            ("job_7", 14 * GIB),
            "spread the job over more nodes",
        ),
    ] {
        let roster = Roster::default();
        enrol(&roster, 7, Some(limit.1.max(4 * GIB)), variables);
        let incident = kill(&roster, Some(limit), vec![task(7, 0, 900, "")]);
        assert_in_order(&advice(&incident), &[expected]);
    }
}

#[test]
fn fewer_ranks_come_first_unless_they_have_gpus() {
    let advised = |variables: &str, rank: fn(u32) -> Process| {
        let roster = Roster::default();
        enrol(&roster, 7, Some(4 * GIB), variables);
        advice(&kill(
            &roster,
            Some(("job_7", 4 * GIB)),
            (0..4).map(rank).collect(),
        ))
    };
    let of_srun = |rank| task(7, rank, 1000, &format!("SLURM_PROCID={rank}"));
    assert_in_order(
        &advised("SLURM_MEM_PER_CPU=1024", of_srun),
        &[
            "--ntasks-per-node=3",
            "--mem=4G in place of",
            "raise_limit",
            "--oom-kill-step",
        ],
    );
    let of_torchrun = |rank| task(7, 0, 1000, &format!("TORCHELASTIC_RUN_ID=a RANK={rank}"));
    assert_in_order(
        &advised("SLURM_MEM_PER_GPU=1024 SLURM_GPUS_ON_NODE=4", of_torchrun),
        &["Try --mem-per-gpu=", "--nproc-per-node=3", "GPUs unused"],
    );
    let of_a_pool = |_| task(7, 0, 1000, "SLURM_PROCID=0");
    assert_in_order(
        &advised("SLURM_GPUS_ON_NODE=4", of_a_pool),
        &["at a time. ", "raise_limit"],
    );
}

#[test]
fn files_in_memory_point_at_tmpdir() {
    let mut incident = kill(
        &Roster::default(),
        Some(("job_7", GIB)),
        vec![task(7, 0, 1, "")],
    );
    assert!(!advice(&incident).contains("TMPDIR"));
    incident.memory.get_or_insert_default().shmem_bytes = Some(900 * MIB);
    diagnosis::diagnose(&mut incident);
    assert_in_order(&advice(&incident), &["/dev/shm", "Try --mem=", "TMPDIR"]);
}

#[test]
fn a_full_node_has_advice_for_the_administrator() {
    for (limit, expected) in [
        (None, "ConstrainRAMSpace"),
        (Some(16 * GIB), "CR_Core_Memory"),
        (Some(7 * GIB), "MemSpecLimit"),
        (Some(GIB), "add memory to it.\n"),
    ] {
        let roster = Roster::default();
        (7..9).for_each(|id| enrol(&roster, id, limit, ""));
        let advice = advice(&kill(&roster, None, vec![task(7, 0, 900, "")]));
        assert_in_order(&advice, &[expected]);
        assert_eq!(advice.contains("administrator"), limit != Some(GIB));
    }
}

#[test]
fn an_owner_hears_nothing_of_other_users() {
    let roster = Roster::default();
    (7..9).for_each(|id| enrol(&roster, id, None, ""));
    let mut incident = kill(
        &roster,
        None,
        vec![task(7, 0, 900, ""), task(8, 0, 15_000, "")],
    );
    incident.trigger = Some(incident.consumers[1].clone());
    let views = |incident: &Incident| -> Vec<_> {
        let view = |job: &_| json!(owners_view(incident, job, CmdlinePolicy::Full)).to_string();
        audience(incident).iter().map(|it| view(it)).collect()
    };
    let names = |view: &String, id: u32| {
        ["job_", "job ", "name-", "user-", "program", ":100"]
            .map(|it| view.contains(&format!("{it}{id}")))
    };
    let [of_victim] = &views(&incident)[..] else {
        panic!("only the victim's owner is told")
    };
    assert_eq!(names(of_victim, 8), [false; 6]);
    assert_in_order(of_victim, &["name-7", "another workload held the most"]);

    (incident.kind, incident.victims) = (Kind::NearLimit, Vec::new());
    let [first, second] = &views(&incident)[..] else {
        panic!("a node's warning is for all")
    };
    assert_eq!([names(first, 8), names(second, 7)], [[false; 6]; 2]);
    assert_eq!(names(second, 8), [true; 6]);
}

#[test]
fn a_summary_waits_for_a_late_kill_and_comes_once() {
    let roster = Roster::default();
    enrol(&roster, 7, Some(8 * GIB), "");
    end(&roster, "job_7/step_0/user/task_0", 1, GIB);
    end(&roster, "job_7/step_0/user", 2, GIB);
    end(&roster, "job_7/step_1/user", 3, GIB);
    end(&roster, "job_7", 7, 2 * GIB);
    assert!(
        roster
            .take_endings(Duration::from_millis(10_500))
            .is_empty()
    );
    kill(&roster, None, vec![task(7, 0, 900, "")]);

    let endings = roster.take_endings(Duration::from_secs(11));
    let told: Vec<_> = endings
        .iter()
        .map(|it| (it.summary.kills, it.summary.duration_ms))
        .collect();
    // Nobody saw step 1 begin, so nobody can say that it had no kill.
    assert_eq!(
        told,
        [(Some(1), Some(10_000)), (Some(1), None), (None, None)]
    );
    roster.note_end(&place("job_7"), 7, Duration::from_secs(12));
    assert!(roster.take_endings(Duration::MAX).is_empty());
    assert_eq!(roster.job(&place("job_7")).owner, None);
}

#[test]
fn less_is_advised_only_where_the_peak_allows() {
    for (peak, working_set, cache, expected) in [
        (
            1000,
            100,
            0,
            Some("--mem-per-cpu=320M is enough. That is for this node"),
        ),
        (7000, 100, 0, None),
        (8192, 1000, 7000, Some("--mem-per-cpu=320M may be enough")),
        (8192, 7000, 7000, None),
    ] {
        let roster = Roster::default();
        enrol(
            &roster,
            7,
            Some(8 * GIB),
            "SLURM_MEM_PER_CPU=2048 SLURM_CPUS_ON_NODE=4 SLURM_JOB_NUM_NODES=2",
        );
        roster.tally(&place("job_7"), 7, |it| {
            (it.peak_working_set, it.peak_cache) = (Some(working_set * MIB), Some(cache * MIB));
        });
        end(&roster, "job_7", 7, peak * MIB);
        let advice = roster
            .take_endings(Duration::MAX)
            .remove(0)
            .summary
            .advice
            .pop();
        assert_eq!(advice.is_some(), expected.is_some(), "{advice:?}");
        assert!(
            advice
                .zip(expected)
                .is_none_or(|(it, part)| it.text.contains(part))
        );
    }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn a_job_is_met_through_its_daemon_and_its_first_process() {
    let root = tempfile::tempdir().unwrap();
    let process = |pid: u32, comm: &str, uid: u32, words: &str| {
        let file = |name| root.path().join(format!("{pid}/{name}"));
        write(
            &file("stat"),
            &format!("{pid} ({comm}) S 1 {}1 0 {pid} 0", "0 ".repeat(15)),
        );
        write(
            &file("status"),
            &format!("Uid:\t{uid}\t0\nGid:\t50\t0\nGroups:\t60 70 \n"),
        );
        write(&file("cmdline"), words);
        write(&file("environ"), words);
    };
    process(10, "slurmstepd", 4000, "slurmstepd: [1.batch]");
    process(11, "slurmstepd", 0, "slurmstepd: [42.batch stepmgr]");
    process(12, "slurmstepd", 4000, "SLURM_JOB_NAME=daemon");
    process(13, "prolog", 4001, "SLURM_JOB_NAME=younger");
    write(&root.path().join("step/slurm/cgroup.procs"), "10\n11\n");
    write(&root.path().join("step/user/cgroup.procs"), "13\n12\n");
    let (procfs, roster) = (Procfs::at(root.path()), Roster::default());
    let tasks = Cgroup::open(root.path().join("step/user"), false).unwrap();
    let place = place("sEKNKTV3WPV500/step_batch/user");

    assert!(!meeting::meet(&procfs, &roster, &place, &tasks));
    process(12, "script", 4000, "SLURM_JOB_ID=1\0SLURM_JOB_NAME=fit");
    assert!(meeting::meet(&procfs, &roster, &place, &tasks));
    let job = roster.job(&place);
    assert_eq!(
        (job.facts.job_id, job.facts.job_name.as_deref()),
        (Some(42), Some("fit"))
    );
    assert_eq!(
        job.owner,
        Some(Account {
            uid: 4000,
            gid: 50,
            groups: vec![60, 70]
        })
    );
}

#[test]
fn a_shell_that_waits_for_its_user_is_no_hung_job() {
    for (terminal, is_hung) in [(0, true), (34816, false)] {
        let root = tempfile::tempdir().unwrap();
        let stat = format!("12 (bash) S 1 0 0 {terminal} {}1 0 12 0", "0 ".repeat(12));
        write(&root.path().join("12/stat"), &stat);
        write(
            &root.path().join("12/status"),
            "Uid:\t4000\t0\nGid:\t50\t0\nGroups:\t\n",
        );
        write(&root.path().join("job/cgroup.procs"), "12\n");
        let cgroup = Cgroup::open(root.path().join("job"), false).unwrap();
        let mut vigil = super::vigil::Vigil::new(cgroup, Duration::ZERO, Process::default());
        let [_, warning] = [1, 20].map(Duration::from_secs).map(|now| {
            vigil.check(
                &Procfs::at(root.path()),
                "/job",
                now,
                Duration::from_secs(10),
            )
        });
        assert_eq!(warning.is_some(), is_hung);
    }
}

#[test]
fn a_note_passes_over_links_and_fifos() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
    fs::write(path("target"), "").unwrap();
    std::os::unix::fs::symlink(path("target"), path("link")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, path("fifo"), 0o600.into()).unwrap();
    let note = Address::Note(["link", "fifo", "note", "spare"].map(path).into());
    note.deliver("a").unwrap();
    let _reader = fs::File::options()
        .read(true)
        .write(true)
        .open(path("fifo"))
        .unwrap();
    note.deliver("b").unwrap();
    assert!(Address::Output(path("spare")).deliver("c").is_err());
    let texts = ["target", "note", "spare"].map(|name| fs::read_to_string(path(name)).ok());
    assert_eq!(texts, [Some(String::new()), Some("ab".into()), None]);
}

#[test]
fn a_users_old_days_are_removed() {
    let folder = tempfile::tempdir().unwrap();
    let history = PersonalHistory {
        shared_folder: folder.path().into(),
        node: "../n1".into(),
        max_age: Duration::from_hours(48),
    };
    let files = [1, 2, 4].map(|day| {
        let file = history
            .prepare(format!("2026-03-0{day}T12:00Z").parse().unwrap())
            .unwrap();
        fs::write(&file, "").unwrap();
        file
    });
    assert!(files[2].ends_with("2026-03-04/..%2Fn1.jsonl"));
    assert_eq!(files.map(|it| it.exists()), [false, true, true]);
}
