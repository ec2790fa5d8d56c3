! The `self` loop of callcost.c through `use mpi`: callcost self ITERATIONS
program callcost
  use mpi
  implicit none
  integer :: rank, error, i, iterations, requests(2)
  double precision :: outgoing(8) = 0, incoming(8), start
  character(20) :: word

  call get_command_argument(2, word)
  read (word, *) iterations
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  start = MPI_Wtime()
  do i = 0, iterations - 1
    call MPI_Irecv(incoming, 1 + mod(i, 7), MPI_REAL8, rank, mod(i, 5), MPI_COMM_WORLD, requests(1), error)
    call MPI_Isend(outgoing, 1 + mod(i, 7), MPI_REAL8, rank, mod(i, 5), MPI_COMM_WORLD, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  end do
  if (rank == 0) print '(a, f0.1)', 'ns_per_call=', (MPI_Wtime() - start) * 1d9 / (3d0 * iterations)
  call MPI_Finalize(error)
end program
