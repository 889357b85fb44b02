! Runs out of memory in arrays that are never freed, seven parts to three.

module fields
  implicit none
  real(8), pointer, volatile :: latest(:)
contains
  subroutine save_velocity()
    allocate(latest(7 * 2**17))
    latest = 1.5d0 ! largest
  end subroutine

  subroutine save_pressure()
    allocate(latest(3 * 2**17))
    latest = 2.5d0
  end subroutine
end module

program sites
  use fields
  implicit none
  do
    call save_velocity()
    call save_pressure()
  end do
end program
