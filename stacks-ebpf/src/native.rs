//! Copies the registers and the top of the stack, for the agent to unwind.

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::BPF_F_USER_STACK;
use aya_ebpf::helpers::generated::bpf_get_stack;
use aya_ebpf::programs::FEntryContext;
use oomwhy_stacks_common::{Field, MAX_STACK_BYTES, PAGE_BYTES};

use crate::memory::{Kernel, User, layout};
use crate::record::Record;
use crate::task::Task;

/// The user's registers are at the top of the kernel stack. Its size and padding depend on the
/// kernel's configuration.
const STACK_TOPS: [u64; 4] = [(32 << 10) - 16, 32 << 10, (16 << 10) - 16, 16 << 10];

#[inline(never)]
pub fn copy(record: &mut Record, context: &FEntryContext) {
    let addresses = &mut record.sample.addresses;
    // SAFETY: the helper writes only to `addresses`.
    unsafe {
        bpf_get_stack(
            context.as_ptr(),
            addresses.as_mut_ptr().cast(),
            size_of_val(addresses) as u32,
            BPF_F_USER_STACK.into(),
        );
    }
    let kernel_stack = Task::current().0.follow(Field::TaskStack);
    // The likeliest is last, and replaces what another took for registers.
    for top in STACK_TOPS {
        read_registers(
            record,
            kernel_stack.plus(top - layout(Field::RegistersBytes)),
        );
    }

    let first_page = record.sample.stack_pointer & !(PAGE_BYTES - 1);
    for offset in (0..MAX_STACK_BYTES as u64).step_by(PAGE_BYTES as usize) {
        if !record.has_room_for_a_piece()
            || record.append(User(first_page + offset), PAGE_BYTES as usize) == 0
        {
            break;
        }
    }
}

/// Takes them only if they have the instruction pointer that the kernel gave.
fn read_registers(record: &mut Record, registers: Kernel) {
    let sample = &mut record.sample;
    if registers.read::<u64>(Field::InstructionPointer) == sample.addresses[0] {
        sample.stack_pointer = registers.read(Field::StackPointer);
        sample.frame_pointer = registers.read(Field::FramePointer);
        sample.link_register = registers.read(Field::LinkRegister);
    }
}
