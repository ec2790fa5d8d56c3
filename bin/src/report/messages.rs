//! What the command says beside its output, on standard error.

pub fn say(sentence: &str) {
    anstream::eprintln!("rankfold: {}", rankfold_profile::text::printable(sentence));
}
