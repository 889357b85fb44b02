//! Cgroups shaped as the kubelet and Slurm shape them.

pub const POD_UID: &str = "5d1e0c52-8f3a-4b7e-9c01-2a6b4d8e7f90";
pub const POD: &str = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod5d1e0c52_8f3a_4b7e_9c01_2a6b4d8e7f90.slice";
pub const CONTAINER_ID: &str = "9f2c41d07be35a68c1e4f0a2b7d9386e5c0a1f4b8d2e7c3960a5b1d4e8f7c203";
pub const CONTAINER: &str =
    "cri-containerd-9f2c41d07be35a68c1e4f0a2b7d9386e5c0a1f4b8d2e7c3960a5b1d4e8f7c203.scope";
pub const JOB: &str = "system.slice/slurmstepd.scope/job_4217";
