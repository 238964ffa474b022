//! The first processor's entry in /proc/cpuinfo.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

/// The names and values of one processor's fields.
#[derive(Default)]
pub(super) struct CpuInfo(Vec<(String, String)>);

impl CpuInfo {
    /// The kernel makes the file as it is read, so stopping early saves time on a large machine.
    pub fn read(path: &Path) -> Self {
        let Ok(file) = File::open(path) else {
            return Self::default();
        };

        let mut fields = Vec::new();
        for line in BufReader::new(file).lines().map_while(Result::ok) {
            if line.is_empty() {
                break;
            }
            if let Some((name, value)) = line.split_once(':') {
                fields.push((name.trim().into(), value.trim().into()));
            }
        }
        Self(fields)
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(known, _)| known == name)?;
        Some(value)
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.field("flags")
            .is_some_and(|flags| flags.split(' ').any(|known| known == flag))
    }

    /// x86 derives `bogomips` from its calibration of the TSC. Arm spells the field `BogoMIPS`.
    pub fn tsc_hz(&self) -> Option<f64> {
        let bogomips: f64 = self.field("bogomips")?.parse().ok()?;
        Some(bogomips * 0.5e6)
    }

    /// The vendor, family, model and stepping as perf spells them: `GenuineIntel-6-8F-8`.
    pub fn x86_cpuid(&self) -> Option<String> {
        let vendor = self.field("vendor_id")?;
        let family = self.number("cpu family")?;
        let model = self.number("model")?;
        let stepping = self.number("stepping").unwrap_or(0);
        Some(format!("{vendor}-{family}-{model:X}-{stepping:X}"))
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.field(name)?.parse().ok()
    }
}
