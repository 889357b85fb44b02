//! The runtimes, one row each.

use super::row::{HeapSetting, Margin, Notation, OptionSyntax, Runtime, WorkerPool};
use crate::format::{GIB, MIB};

/// A process is the first of these whose files it has. So PostgreSQL stays itself when it has loaded
/// Python, and so does a DataLoader's worker.
pub const RUNTIMES: &[&Runtime] = &[
    &POSTGRES,
    &REDIS,
    &COMPILER,
    &LINKER,
    &DATA_LOADER,
    &JVM,
    &NODE,
    &DOTNET,
    &GO,
    &RUBY,
    &PYTHON,
];

pub const JVM: Runtime = Runtime {
    name: "the JVM",
    files: &["java", "libjvm"],
    managed_as: Some("jvm"),
    options: OptionSyntax {
        variables: &["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"],
        overriding_variables: &["_JAVA_OPTIONS"],
        end: "the jar or main class",
        with_value: &[
            "-cp",
            "-classpath",
            "--class-path",
            "-p",
            "--module-path",
            "--upgrade-module-path",
            "--add-modules",
            "--limit-modules",
            "--add-exports",
            "--add-opens",
            "--add-reads",
            "--patch-module",
            "--enable-native-access",
        ],
        unreadable: &["@", "-XX:VMOptionsFile", "-XX:Flags", "-XX:MaxRAM"],
    },
    heap: Some(HeapSetting {
        // The advice is always `-Xmx`: a percentage can be of the whole node, and Java 8 rejects
        // one without a decimal point.
        names: &["-Xmx", "-XX:MaxHeapSize="],
        percent_names: &["-XX:MaxRAMPercentage="],
        initial_names: &["-Xms", "-XX:InitialHeapSize="],
        notation: Notation::Suffixed("m"),
        default_bytes: |memory| (memory / 4).max((memory / 2).min(126 * MIB)),
        is_soft: false,
        overhead: Margin(25, 64),
        least_overhead: Margin(12, 48),
        outside: "direct buffers, threads and native code, which -XX:NativeMemoryTracking=summary \
                  and `jcmd PID VM.native_memory` tell apart",
        dump: "run with -XX:+HeapDumpOnOutOfMemoryError, and see what the dump holds",
    }),
    ..Runtime::PLAIN
};

pub const NODE: Runtime = Runtime {
    name: "Node",
    files: &["node", "nodejs", "libnode"],
    managed_as: Some("node"),
    options: OptionSyntax {
        variables: &["NODE_OPTIONS"],
        overriding_variables: &[],
        end: "the script",
        with_value: &[
            "-r",
            "--require",
            "--import",
            "--loader",
            "--experimental-loader",
            "-e",
            "--eval",
            "-p",
            "--print",
            "-C",
            "--env-file",
            "--env-file-if-exists",
            "--watch-path",
            "--openssl-config",
            "--icu-data-dir",
            "--diagnostic-dir",
            "--report-dir",
            "--redirect-warnings",
            "--disable-warning",
            "--heapsnapshot-signal",
        ],
        unreadable: &["--env-file"],
    },
    heap: Some(HeapSetting {
        names: &["--max-old-space-size=", "--max-heap-size="],
        percent_names: &["--max-old-space-size-percentage="],
        initial_names: &[],
        notation: Notation::Mebibytes,
        // V8 goes up to 4 GiB only from 15 GiB of memory.
        default_bytes: |memory| {
            (memory / 2).clamp(256 * MIB, if memory < 15 * GIB { 2 * GIB } else { 4 * GIB })
        },
        is_soft: false,
        // The young generation is part of this.
        overhead: Margin(25, 72),
        least_overhead: Margin(18, 64),
        outside: "Buffers, ArrayBuffers and native addons, which process.memoryUsage() shows as \
                  `external`",
        dump: "run with --heapsnapshot-near-heap-limit=1, and see what the snapshot holds",
    }),
    ..Runtime::PLAIN
};

pub const DOTNET: Runtime = Runtime {
    name: ".NET",
    files: &["dotnet", "libcoreclr"],
    managed_as: Some("dotnet"),
    heap: Some(HeapSetting {
        names: &["DOTNET_GCHeapHardLimit", "COMPlus_GCHeapHardLimit"],
        percent_names: &[
            "DOTNET_GCHeapHardLimitPercent",
            "COMPlus_GCHeapHardLimitPercent",
        ],
        initial_names: &[],
        notation: Notation::Hexadecimal,
        default_bytes: |memory| (memory / 4 * 3).max(20 * MIB),
        is_soft: false,
        overhead: Margin(25, 48),
        least_overhead: Margin(12, 32),
        outside: "native memory, such as that of objects that are never disposed, and threads",
        dump: "take a dump with `dotnet-gcdump collect -p PID`, and see what it holds",
    }),
    ..Runtime::PLAIN
};

pub const GO: Runtime = Runtime {
    name: "Go",
    // A Go program maps no runtime. Its executable has an ELF note of this name.
    files: &[".note.go.buildid"],
    heap: Some(HeapSetting {
        names: &["GOMEMLIMIT"],
        percent_names: &[],
        initial_names: &[],
        notation: Notation::Suffixed("MiB"),
        default_bytes: |_| u64::MAX,
        is_soft: true,
        overhead: Margin(15, 8),
        least_overhead: Margin(5, 0),
        outside: "what is still in use, with a heap profile, and at what C code allocates",
        dump: "take a heap profile",
    }),
    ..Runtime::PLAIN
};

pub const RUBY: Runtime = Runtime {
    name: "Ruby",
    files: &["ruby", "libruby"],
    on_copies: Some(
        "Ruby writes to an object's page when it caches a method, ages the object or sweeps it. \
         From Ruby 3.3, call Process.warmup before the fork.",
    ),
    on_growth: Some(
        "Watch GC.stat(:heap_live_slots) in Ruby. If it grows, ObjectSpace.dump_all shows what is \
         kept. If it does not, threads may be fragmenting malloc's heap: try MALLOC_ARENA_MAX=2.",
    ),
    ..Runtime::PLAIN
};

pub const PYTHON: Runtime = Runtime {
    name: "Python",
    files: &["python", "libpython"],
    on_copies: Some(
        "Python writes to an object's page even to read it, to count the reference. Keep the \
         shared data in numpy or Arrow arrays, not in lists or dicts, and call gc.freeze() before \
         the fork.",
    ),
    ..Runtime::PLAIN
};

pub const DATA_LOADER: Runtime = Runtime {
    name: "PyTorch's DataLoader",
    files: &["pt_data_worker"],
    pool: Some(WorkerPool {
        whom: "the DataLoader's workers",
        setting: Some("num_workers"),
        why: "Each comes to hold its own copy of the dataset's Python objects, in the host's RAM \
              and not in the GPU's memory.",
        if_one_is_too_large: None,
    }),
    on_copies: PYTHON.on_copies,
    ..Runtime::PLAIN
};

pub const POSTGRES: Runtime = Runtime {
    name: "PostgreSQL",
    files: &["postgres", "postmaster"],
    pool: Some(WorkerPool {
        whom: "these queries",
        setting: None,
        why: "A pool such as PgBouncer makes the others wait, where a lower max_connections would \
              turn them away.",
        if_one_is_too_large: None,
    }),
    ..Runtime::PLAIN
};

pub const REDIS: Runtime = Runtime {
    name: "Redis",
    // Debian's redis-server is a link to redis-check-rdb.
    files: &["redis-server", "redis-check-rdb", "valkey-server"],
    ..Runtime::PLAIN
};

pub const COMPILER: Runtime = Runtime {
    name: "a compiler",
    files: &[
        "cc1",
        "cc1plus",
        "f951",
        "lto1",
        "lto1-wpa",
        "lto1-ltrans",
        "clang",
        "clang++",
        "rustc",
        "cicc",
        "ptxas",
    ],
    pool: Some(WorkerPool {
        whom: "the compilers",
        setting: Some("-j"),
        why: "A number taken from nproc counts the CPUs, and not the memory. Cargo, Ninja and Go \
              use that number unless told.",
        if_one_is_too_large: Some(
            "It needs less with a lower -O, without -g or LTO, or for a smaller file.",
        ),
    }),
    ..Runtime::PLAIN
};

pub const LINKER: Runtime = Runtime {
    name: "a linker",
    files: &["ld", "ld.bfd", "ld.gold", "ld.lld", "mold"],
    pool: Some(WorkerPool {
        whom: "the linkers",
        setting: Some("-j"),
        why: "A link takes the most with debug information or link-time optimisation.",
        if_one_is_too_large: Some("It needs less without debug information or LTO."),
    }),
    ..Runtime::PLAIN
};
