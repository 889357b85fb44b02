//! The table that tells the stack probes where this kernel keeps things.

use anyhow::{Context, Result, ensure};
use oomwhy_common::Lookup;
use oomwhy_stacks_common::Field;

use crate::host::IS_ARM64;
use crate::host::btf::Btf;

const OFFSETS: &[(Field, &[&str])] = &[
    (Field::OomChosen, &["oom_control.chosen"]),
    (Field::TaskTgid, &["task_struct.tgid"]),
    (Field::TaskLeader, &["task_struct.group_leader"]),
    (Field::TaskExecs, &["task_struct.self_exec_id"]),
    (Field::TaskMm, &["task_struct.mm"]),
    (Field::TaskSignal, &["task_struct.signal"]),
    (Field::TaskCgroups, &["task_struct.cgroups"]),
    (Field::TaskStack, &["task_struct.stack"]),
    (Field::SignalExitCode, &["signal_struct.group_exit_code"]),
    (Field::MmCodeStart, &["mm_struct.start_code"]),
    (Field::MmCodeEnd, &["mm_struct.end_code"]),
    (Field::MmExecutable, &["mm_struct.exe_file"]),
    (Field::FileInode, &["file.f_inode"]),
    (Field::InodeNumber, &["inode.i_ino"]),
    (Field::VmaMm, &["vm_area_struct.vm_mm"]),
    (Field::VmaStart, &["vm_area_struct.vm_start"]),
    (Field::VmaPageOffset, &["vm_area_struct.vm_pgoff"]),
    (Field::VmaAnon, &["vm_area_struct.anon_vma"]),
    (Field::FolioMapping, &["folio.mapping", "page.mapping"]),
    (Field::MemcgCgroup, &["mem_cgroup.css.cgroup"]),
    (Field::MemcgParent, &["mem_cgroup.css.parent"]),
    (Field::MemcgId, &["mem_cgroup.css.id"]),
    (Field::MemcgSerial, &["mem_cgroup.css.serial_nr"]),
    (Field::MemcgFlags, &["mem_cgroup.css.flags"]),
    (Field::MemcgUsage, &["mem_cgroup.memory.usage"]),
    (Field::MemcgMax, &["mem_cgroup.memory.max"]),
    (Field::MemcgHigh, &["mem_cgroup.memory.high"]),
    (Field::CgroupNode, &["cgroup.kn"]),
    (Field::NodeId, &["kernfs_node.id"]),
];

const X86_64: &[(Field, &[&str])] = &[
    (Field::TaskThreadPointer, &["task_struct.thread.fsbase"]),
    (Field::InstructionPointer, &["pt_regs.ip"]),
    (Field::StackPointer, &["pt_regs.sp"]),
    (Field::FramePointer, &["pt_regs.bp"]),
];

const ARM64: &[(Field, &[&str])] = &[
    (
        Field::TaskThreadPointer,
        &["task_struct.thread.uw.tp_value"],
    ),
    (Field::InstructionPointer, &["pt_regs.pc"]),
    (Field::StackPointer, &["pt_regs.sp"]),
    (Field::FramePointer, &["pt_regs.regs[29]"]),
    (Field::LinkRegister, &["pt_regs.regs[30]"]),
];

pub fn from_btf(btf: &Btf) -> Result<[u32; Field::COUNT]> {
    let find = |lookup| {
        btf.find(lookup).with_context(|| match lookup {
            Lookup::Offset(paths) => format!("this kernel has no {}", paths.join(" or ")),
            Lookup::Size(name) | Lookup::Constant(name) => format!("this kernel has no {name}"),
        })
    };
    let offset = |paths| find(Lookup::Offset(paths));

    let mut values = [0; Field::COUNT];
    for &(field, paths) in OFFSETS.iter().chain(if IS_ARM64 { ARM64 } else { X86_64 }) {
        values[field as usize] = offset(paths)?;
    }
    ensure!(
        offset(&["folio.index", "page.index"])? == values[Field::FolioMapping as usize] + 8,
        "in this kernel a folio's index does not follow its mapping"
    );
    values[Field::TaskStart as usize] = find(oomwhy_common::Field::TaskStart.lookup())?;
    values[Field::RegistersBytes as usize] = find(Lookup::Size("pt_regs"))?;
    values[Field::HeadFlag as usize] = find(Lookup::Constant("PG_head"))?;
    values[Field::SetMemcg as usize] =
        offset(&["css_set.subsys"])? + 8 * find(Lookup::Constant("memory_cgrp_id"))?;
    // The order has always been in a folio's second page, and is now the low byte of its flags.
    values[Field::FolioOrder as usize] = match offset(&["page.compound_order"]) {
        Ok(order) => find(Lookup::Size("page"))? + order,
        Err(_) => offset(&["folio._folio_order", "folio._flags_1"])?,
    };
    Ok(values)
}
