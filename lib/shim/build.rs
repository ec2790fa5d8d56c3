fn main() {
    // The older hash table says how many symbols there are, which hiding some of them needs.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--hash-style=both");
    // For `recorder::c_allocator`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-wrap,malloc,-wrap,calloc,-wrap,free");
}
