fn main() {
    // The older hash table says how many symbols there are, which hiding some of them needs.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--hash-style=both");
    // NVTX may load and unload us in a process that lost `LD_PRELOAD`, and our exit handler must outlive that.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // For `allocator::c_code`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-wrap,malloc,-wrap,calloc,-wrap,free");
    // For `allocator::thread_locals`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-wrap,__cxa_thread_atexit_impl");
}
