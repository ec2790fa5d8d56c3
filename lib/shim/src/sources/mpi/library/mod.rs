//! The MPI library in this process: which ABI it has, and the calls that we make to it ourselves.

mod binding;
mod detect;
mod dlsym;
mod status;

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use rankfold_mpi_api::MAX_ARGUMENTS;
use rankfold_mpi_api::abi::{Abi, Handles, SUCCESS};

pub use detect::{has_private_stub, link, on_load, private_stub};
pub use status::{Status, StatusSpace};

macro_rules! own_calls {
    ($($name:ident $(| $other:ident)?,)*) => {
        /// The functions that we call. Where two are named, the first that the library has is used.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug)]
        pub enum Own { $($name,)* }

        const OWN_NAMES: &[&[&str]] = &[$(&[stringify!($name), $(stringify!($other))?],)*];
    };
}

own_calls! {
    Cart_shift,
    Cartdim_get,
    Comm_create_keyval,
    Comm_free,
    Comm_free_keyval,
    Comm_get_parent,
    Comm_group,
    Comm_idup,
    Comm_remote_group,
    Comm_set_attr,
    Comm_set_errhandler,
    Comm_test_inter,
    Dist_graph_neighbors_count,
    Error_class,
    Get_count_c | Get_elements_x,
    Graph_neighbors_count,
    Group_free,
    Group_from_session_pset,
    Group_rank,
    Group_size,
    Group_translate_ranks,
    Iallgather,
    Ialltoall,
    Irecv,
    Isend,
    Test,
    Test_cancelled,
    Topo_test,
    Type_size_c | Type_size_x,
}

pub struct Library {
    pub abi: Abi,
    pub handles: Handles<usize>,
    /// The bits of a word that belong to a handle in it.
    pub handle_mask: usize,
    /// Its name and version.
    pub title: String,
    /// Those that the library itself takes, without its plug-ins and bindings.
    pub addresses: Range<usize>,
    own: Vec<usize>,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

/// Calls the function at `address` with as many of `words` as it takes.
///
/// # Safety
/// It is a C function of integers and pointers, and `words` are sound arguments for it.
#[inline(always)]
pub unsafe fn call_with_words(address: usize, words: &[usize]) -> i32 {
    macro_rules! call {
        ($($at:literal)*) => {{
            type Function = unsafe extern "C-unwind" fn($(call!(@word $at)),*) -> i32;
            // SAFETY: both calling conventions let a function ignore further arguments.
            unsafe { std::mem::transmute::<usize, Function>(address)($(words.get($at).copied().unwrap_or(0)),*) }
        }};
        (@word $at:literal) => { usize };
    }
    match words.len() {
        ..=6 => call!(0 1 2 3 4 5),
        7..=8 => call!(0 1 2 3 4 5 6 7),
        9..=MAX_ARGUMENTS => call!(0 1 2 3 4 5 6 7 8 9 10 11 12),
        _ => unreachable!("no MPI function has more arguments"),
    }
}

/// The address of a place for MPI to write, as an argument.
pub fn out<T: ?Sized>(place: &mut T) -> usize {
    std::ptr::from_mut(place).cast::<u8>() as usize
}

impl Library {
    /// `None` before the first call, and for a library of unknown ABI.
    #[inline(always)]
    pub fn get() -> Option<&'static Self> {
        LIBRARY.get()
    }

    /// # Safety
    /// `words` are sound arguments for `function`.
    pub unsafe fn call(&self, function: Own, words: &[usize]) -> io::Result<()> {
        let code = match self.own[function as usize] {
            0 => self.abi.err_other,
            // SAFETY: by the contract.
            address => unsafe { call_with_words(address, words) },
        };
        if code == SUCCESS {
            Ok(())
        } else {
            Err(io::Error::other(format!("MPI_{function:?} gave error {code}")))
        }
    }

    /// Calls a function whose last argument is its result: a number, or a handle in a `usize`.
    ///
    /// # Safety
    /// `inputs` are sound as the other arguments, and `T` is no smaller than the result.
    pub unsafe fn ask<T: Default>(&self, function: Own, inputs: &[usize]) -> io::Result<T> {
        let (mut result, mut words) = (T::default(), [0; MAX_ARGUMENTS]);
        words[..inputs.len()].copy_from_slice(inputs);
        words[inputs.len()] = out(&mut result);
        // SAFETY: by the contract.
        unsafe { self.call(function, &words[..=inputs.len()]) }.map(|()| result)
    }

    /// The handle at `index` in an array of them.
    ///
    /// # Safety
    /// The array has that element.
    #[inline(always)]
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> usize {
        // SAFETY: by the contract.
        unsafe {
            match self.abi.handle_bytes {
                4 => (array as *const u32).add(index).read_unaligned() as usize,
                _ => (array as *const usize).add(index).read_unaligned(),
            }
        }
    }

    #[cold]
    pub fn error_class(&self, code: i32) -> i32 {
        // SAFETY: the library itself gave the code.
        unsafe { self.ask(Own::Error_class, &[code as usize]) }.unwrap_or(self.abi.err_other)
    }
}
