//! What a benchmark ran on.

use std::fmt;

#[derive(serde::Serialize)]
pub struct Machine {
    cpu: String,
    threads: usize,
    field_kernel: &'static str,
    ristretto255_backend: &'static str,
}

impl Machine {
    pub fn detect(threads: usize) -> Self {
        let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let name = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        Self {
            cpu: name.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).into(),
            threads,
            field_kernel: vss::Kernel::in_use().name(),
            ristretto255_backend: dalek_backend(),
        }
    }
}

/// curve25519-dalek does not say which it chose, so this repeats its rule.
#[expect(unexpected_cfgs, reason = "the setting is curve25519-dalek's")]
fn dalek_backend() -> &'static str {
    if cfg!(any(curve25519_dalek_backend = "serial", curve25519_dalek_backend = "fiat")) {
        return "serial";
    }
    #[cfg(target_arch = "x86_64")]
    {
        let ifma = is_x86_feature_detected!("avx512ifma") && is_x86_feature_detected!("avx512vl");
        if ifma && cfg!(curve25519_dalek_backend = "avx512") {
            return "avx512-ifma";
        }
        if is_x86_feature_detected!("avx2") {
            return "avx2";
        }
    }
    "serial"
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cpu, threads, field_kernel, ristretto255_backend } = self;
        write!(f, "CPU: {cpu}; threads: {threads}; field kernel: {field_kernel}; ")?;
        write!(f, "curve25519-dalek back end: {ristretto255_backend}")
    }
}
