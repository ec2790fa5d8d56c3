! Spends 75% and 25% of its CPU time in two subroutines.
module parts
  implicit none
  real(8), volatile :: sink = 0
contains
  subroutine three_parts(seconds)
    real(8), intent(in) :: seconds
    real(8) :: begun, now
    integer :: turn
    call cpu_time(begun)
    now = begun
    do while (now < begun + 3 * seconds)
      do turn = 1, 300000
        sink = sink + turn
      end do
      call cpu_time(now)
    end do
  end subroutine

  subroutine one_part(seconds)
    real(8), intent(in) :: seconds
    real(8) :: begun, now
    integer :: turn
    call cpu_time(begun)
    now = begun
    do while (now < begun + seconds)
      do turn = 1, 300000
        sink = sink - turn
      end do
      call cpu_time(now)
    end do
  end subroutine
end module

program split
  use mpi
  use parts
  implicit none
  integer :: error, step
  call MPI_Init(error)
  do step = 1, 2
    call three_parts(0.2d0)
    call one_part(0.2d0)
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program
