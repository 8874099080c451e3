//! Any bytes are either refused or give a tuning bank that is written and read back.
#![no_main]

use ge_compiler::Bank;
use ge_fuzz::file_of;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(bank) = Bank::load(file_of(bytes).path()) {
        assert_eq!(Bank::load(file_of(bank.to_json().as_bytes()).path()).unwrap(), bank);
    }
});
