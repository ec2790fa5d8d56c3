! Names parts of a Fortran program for Rankfold. Untraced, these calls do nothing.
!
!     use rankfold
!     call rankfold_begin("solve")
!     call rankfold_end("solve")
!
! Compile this file with the program. Before glibc 2.34, link with -ldl.
module rankfold
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: rankfold_begin, rankfold_end, rankfold_mark

  abstract interface
    subroutine annotation(event, name, length) bind(c)
      import :: c_int, c_char, c_size_t
      integer(c_int), value :: event
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end subroutine
  end interface

  interface
    type(c_funptr) function dlsym(scope, name) bind(c)
      import :: c_funptr, c_ptr, c_char
      type(c_ptr), value :: scope
      character(kind=c_char), intent(in) :: name(*)
    end function
  end interface

  ! One word, so that threads which race to set it agree: 1 until it is looked up, and 0 when untraced.
  integer(c_intptr_t), volatile, save :: address = 1

contains

  ! Begins a region on this thread. Blanks around the name do not count.
  recursive subroutine rankfold_begin(name)
    character(len=*), intent(in) :: name
    call annotate(0_c_int, name)
  end subroutine

  ! Ends this thread's innermost region of that name.
  recursive subroutine rankfold_end(name)
    character(len=*), intent(in) :: name
    call annotate(1_c_int, name)
  end subroutine

  ! Marks a moment on the timeline.
  recursive subroutine rankfold_mark(name)
    character(len=*), intent(in) :: name
    call annotate(2_c_int, name)
  end subroutine

  recursive subroutine annotate(event, name)
    integer(c_int), intent(in) :: event
    character(len=*), intent(in) :: name
    procedure(annotation), pointer :: record

    if (address == 1) address = transfer(dlsym(c_null_ptr, "rankfold_annotate"//c_null_char), address)
    if (address == 0) return
    call c_f_procpointer(transfer(address, c_null_funptr), record)
    call record(event, name, int(len(name), c_size_t))
  end subroutine
end module
