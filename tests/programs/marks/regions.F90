#include "../../../include/rankfold.f90"

program regions
  use mpi
  use rankfold
  implicit none
  character(len=20) :: padded = "inner"
  integer :: error, step

  call MPI_Init(error)
  call rankfold_begin("outer")
  do step = 1, 3
    call rankfold_begin(padded)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    call rankfold_end("inner")
  end do
  call rankfold_end("outer")
  call MPI_Finalize(error)
end program
