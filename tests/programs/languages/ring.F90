! ../ring.c in Fortran, through mpif.h, or the module that -DMODULE or -DF08 picks.
program ring
#if defined(F08)
  use mpi_f08
  implicit none
  type(MPI_Request) :: request
#elif defined(MODULE)
  use mpi
  implicit none
  integer :: request
#else
  implicit none
  include 'mpif.h'
  integer :: request
#endif
  integer :: rank, ranks, round, error, total, outgoing(3), summed(1)
  integer, asynchronous :: incoming(8)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  total = 0
  do round = 0, 9
    outgoing = [rank, round, 1]
    call MPI_Irecv(incoming, 8, MPI_INTEGER, modulo(rank - 1, ranks), 7, MPI_COMM_WORLD, request, error)
    call MPI_Send(outgoing, 3, MPI_INTEGER, modulo(rank + 1, ranks), 7, MPI_COMM_WORLD, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    summed = incoming(3)
    call MPI_Allreduce(MPI_IN_PLACE, summed, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    total = total + summed(1)
  end do
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (rank == 0) print '(a, i0)', 'total ', total
  call MPI_Finalize(error)
end program
