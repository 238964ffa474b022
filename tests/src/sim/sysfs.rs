//! A chip's `proc` and `sys`.

use super::{
    Chip, Settings,
    rules::{FIRST_BOX_TYPE, SLOT_METRICS},
};
use std::{fs, path::Path};

pub fn write(root: &Path, chip: &Chip, settings: Settings) {
    let file = |path: &str, text: &str| {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    };
    file(
        "proc/sys/kernel/nmi_watchdog",
        if settings.watchdog { "1" } else { "0" },
    );
    file(
        "proc/sys/kernel/perf_event_paranoid",
        &settings.paranoid.to_string(),
    );
    processors(chip, &file);
    pmus(chip, &|path, text| {
        file(&format!("sys/bus/event_source/devices/{path}"), text)
    });
}

fn processors(chip: &Chip, file: &dyn Fn(&str, &str)) {
    let cpu_file = |path: &str, text: &str| file(&format!("sys/devices/system/cpu/{path}"), text);
    cpu_file("online", "0-3");
    cpu_file("smt/active", if chip.smt { "1" } else { "0" });
    for cpu in 0..4 {
        cpu_file(
            &format!("cpu{cpu}/topology/core_id"),
            &(cpu >> u32::from(chip.smt)).to_string(),
        );
    }
    let [vendor, family, model, stepping] = chip.id else {
        return cpu_file("cpu0/regs/identification/midr_el1", chip.id[0]);
    };
    let (name, flags) = (chip.name, if chip.guest { "fpu hypervisor" } else { "fpu" });
    let id = format!(
        "vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\nstepping\t: {stepping}"
    );
    file(
        "proc/cpuinfo",
        &format!(
            "processor\t: 0\n{id}\nmodel name\t: {name}\nflags\t\t: {flags}\nbogomips\t: 4800.00"
        ),
    );
}

fn pmus(chip: &Chip, file: &dyn Fn(&str, &str)) {
    file("software/type", "1");
    for core in chip.cores {
        let file = |path: &str, text: &str| file(&format!("{}/{path}", core.name), text);
        file("type", &core.type_id.to_string());
        file("caps/max_precise", &core.max_precise.to_string());
        if core.name != "cpu" {
            file(
                "cpus",
                &format!("{}-{}", core.cpus.start, core.cpus.end - 1),
            );
        }
        core.formats
            .iter()
            .for_each(|(term, bits)| file(&format!("format/{term}"), bits));
        core.events
            .iter()
            .for_each(|(name, terms)| file(&format!("events/{name}"), terms));
        if core.has_slots {
            file("events/slots", "event=0x00,umask=0x4");
            for (name, umask) in SLOT_METRICS.iter().zip(0x80..) {
                file(
                    &format!("events/topdown-{name}"),
                    &format!("event=0x00,umask={umask:#x}"),
                );
            }
        }
    }
    for number in 0..chip.memory_boxes {
        let file = |path: &str, text: &str| file(&format!("uncore_imc_{number}/{path}"), text);
        file("type", &(FIRST_BOX_TYPE + number).to_string());
        file("cpumask", "0");
        file("format/event", "config:0-7");
        file("format/umask", "config:8-15");
        file("events/cas_count_read", "event=0x05,umask=0xcf");
        file("events/cas_count_read.scale", "6.103515625e-5");
        file("events/cas_count_read.unit", "MiB");
    }
}
