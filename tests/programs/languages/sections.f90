! Sends one row of a matrix, for which a library may make datatypes of its own, and makes one itself.
program sections
  use mpi_f08
  implicit none
  real :: a(10, 10), b(10)
  type(MPI_Request) :: request
  type(MPI_Datatype) :: pair
  a = 1
  call MPI_Init()
  call MPI_Irecv(b, 10, MPI_REAL, 0, 0, MPI_COMM_SELF, request)
  call MPI_Send(a(1, :), 10, MPI_REAL, 0, 0, MPI_COMM_SELF)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call MPI_Type_contiguous(2, MPI_REAL, pair)
  call MPI_Type_commit(pair)
  call MPI_Type_free(pair)
  call MPI_Finalize()
end program
