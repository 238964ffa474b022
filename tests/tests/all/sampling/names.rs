//! The names of functions, wherever their code is.

use super::{
    HOT, assert_heavy_leads, hotspot,
    program::{instructions, record},
    with_hot,
};
use tests::{Shell, Values};

#[test]
#[ignore = "needs perf_event_open"]
fn libraries_that_are_loaded_late_keep_their_own_samples() {
    let shell = with_hot(Shell::new());
    shell.compile("one.so", HOT, &["-shared", "-fPIC"]);
    shell.compile("two.so", HOT, &["-shared", "-fPIC"]);
    let output = shell
        .run("tdsample -- ./hot load 0.1 ./one.so ./two.so")
        .ok();
    for library in ["one.so", "two.so"] {
        let module = shell.path(library).canonicalize().unwrap();
        let found = output.find(
            "hotspot",
            &[("symbol", "heavy"), ("module", module.to_str().unwrap())],
        );
        assert!(found.number("share") > 25.0, "{output}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_binary_that_changed_gives_no_names() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let shell = Shell::new();
        shell.compile("hot", HOT, &[build_id, "-ldl"]);
        shell.run("tdsample -o run.data -- ./hot plain 0.2").ok();
        assert_heavy_leads(&shell.run("tdsample --import run.data").ok());
        shell.compile("other", HOT, &[build_id, "-ldl", "-Dheavy=wrong", "-O0"]);
        let output = shell.run("cat other >hot; tdsample --import run.data").ok();
        output.note("binary-changed");
        assert!(
            output.first("hotspot").text("symbol").starts_with("hot+0x"),
            "{output}"
        );
    }
}

#[test]
#[ignore = "needs root, to make a PID namespace"]
fn a_running_process_has_names_in_a_pid_namespace_that_kept_the_outer_proc() {
    let shell = with_hot(Shell::new());
    for target in ["-p $!", "-a --comm hot"] {
        let script = format!("./hot plain 30 & sleep 0.1; tdsample {target} --timeout 500");
        let output = shell.run(&format!("unshare -pf sh -c '{script}'")).ok();
        assert_eq!(output.first("hotspot")["symbol"], "heavy", "{output}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_stream_is_dated_by_its_samples() {
    let shell = Shell::new();
    shell.compile("hot", HOT, &["-Wl,--build-id=none", "-ldl"]);
    shell.compile(
        "other",
        HOT,
        &["-Wl,--build-id=none", "-ldl", "-Dheavy=wrong"],
    );
    shell.run("tdsample -o run.data -- ./hot plain 0.2").ok();
    assert_heavy_leads(&shell.run("cat run.data | tdsample --import -").ok());
    // The records are moved to just after the boot, long before the binary changes.
    let mut bytes = std::fs::read(shell.path("run.data")).unwrap();
    let word = |bytes: &[u8], at: usize| {
        u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize
    };
    let (mut at, end) = (word(&bytes, 40), word(&bytes, 40) + word(&bytes, 48));
    while at < end {
        let (kind, size) = (bytes[at], word(&bytes, at) >> 48);
        let time = if kind == 9 { at + 32 } else { at + size - 16 };
        if kind < 64 {
            let early = word(&bytes, time) as u64 / 1000;
            bytes[time..time + 8].copy_from_slice(&early.to_le_bytes());
        }
        at += size;
    }
    std::fs::write(shell.path("old.data"), bytes).unwrap();
    let output = shell
        .run("cat other >hot; cat old.data | tdsample --import -")
        .ok();
    output.note("binary-changed");
    assert!(
        output.first("hotspot").text("symbol").starts_with("hot+0x"),
        "{output}"
    );
}

#[test]
#[ignore = "needs root"]
fn no_report_tells_where_the_kernel_is() {
    let shell = Shell::new();
    shell
        .run("tdsample -g --kernel -o run.data -- dd if=/dev/zero of=/dev/null bs=1M count=2000")
        .ok();
    let output = shell.run("tdsample --import run.data -v --annotate _").ok();
    output.find("hotspot", &[("module", "[kernel.kallsyms]")]);
    assert!(!output.stdout.contains("0xffff"), "{output}");
    // A reader finds the kernel by a symbol that each kernel lists, as Arm's does not `_text`.
    shell
        .run("grep -qF '[kernel.kallsyms]_stext' run.data")
        .ok();
    // Only the mappings' limit may be a number whose top bits are set.
    let pprof = shell
        .run("tdsample --import run.data --format pprof | zcat -f | od -An -v -tx1 | tr -d '\\n'")
        .ok();
    let rest = pprof.stdout.replace(&(" ff".repeat(9) + " 01"), "");
    assert!(rest.len() > 100 && !rest.contains("ff ff 01"), "{pprof}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_binary_that_is_replaced_during_the_run_never_gets_the_new_names() {
    let shell = with_hot(Shell::new());
    shell.compile("other", HOT, &["-ldl", "-Dheavy=second", "-O0"]);
    let output = shell
        .run("tdsample -- sh -c './hot plain 0.2; cat other >hot; ./hot plain 0.1'")
        .ok();
    assert!(
        hotspot(&output, "second").number("share") < 45.0,
        "{output}"
    );
    assert!(
        output.has_note("binary-changed") || output.first("hotspot")["symbol"] == "heavy",
        "{output}"
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn generated_code_is_named_and_its_name_stays_text() {
    let shell = with_hot(Shell::new());
    let script = "tdsample -g -o run.data -- sh -c 'echo $$ >pid; exec ./hot jit 0.1'
                  trap 'rm /tmp/perf-$(cat pid).map' EXIT
                  for format in text svg folded html; do
                      tdsample --import run.data --format $format >$format
                  done
                  tdsample --import run.data";
    assert_eq!(
        shell.run(script).ok().first("hotspot").text("symbol"),
        "made <up> & \x1b[31m;red"
    );
    for format in ["text", "svg", "folded", "html"] {
        let text = shell.read(format);
        assert!(
            text.contains("made ") && (format == "html" || !text.contains('\x1b')),
            "{format}: {text}"
        );
        assert_eq!(text.contains("<up>"), matches!(format, "text" | "folded"));
    }
    assert!(shell.read("folded").contains(":red "));
}

#[test]
#[ignore = "needs perf_event_open"]
fn the_vdso_is_read() {
    let output = with_hot(Shell::new())
        .run("tdsample -- ./hot clock 0.1")
        .ok();
    output.find("hotspot", &[("module", "[vdso]")]);
    assert!(!output.has_note("binary-missing"), "{output}");
}

#[test]
fn rust_and_cpp_names_are_demangled() {
    let shell = Shell::new();
    shell.compile(
        "hot",
        HOT,
        &[
            "-ldl",
            "-Dheavy=_ZN5outer5InnerILm32EE3runEid",
            "-Dlight=_ZN4tool4work17h0123456789abcdefE",
        ],
    );
    let cpp = instructions(&shell, "hot", "_ZN5outer5InnerILm32EE3runEid")[0];
    let rust = instructions(&shell, "hot", "_ZN4tool4work17h0123456789abcdefE")[0];
    record(&shell, "hot", &[cpp, cpp, rust]);

    let output = shell.run("tdsample --import run.data").ok();
    assert_eq!(
        output.column("hotspot", "symbol"),
        ["outer::Inner<32>::run", "tool::work"]
    );
}

#[test]
#[ignore = "needs root"]
fn a_program_in_another_mount_namespace_is_named() {
    let inside = "mount -t tmpfs none inner && cp hot inner/app && exec inner/app plain 0.4";
    let output = with_hot(Shell::new())
        .run(&format!(
            "mkdir inner; tdsample -- unshare -m sh -c '{inside}'"
        ))
        .ok();
    assert_heavy_leads(&output);
    assert!(
        output
            .first("hotspot")
            .text("module")
            .ends_with("inner/app")
    );
    let inside = "exec 3<hot; mount -t tmpfs none /tmp && /proc/self/fd/3 jit 0.4";
    let output = with_hot(Shell::new())
        .run(&format!("tdsample -- unshare -mpf sh -c '{inside}'"))
        .ok();
    assert!(
        output.first("hotspot").text("symbol").starts_with("made "),
        "{output}"
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn functions_of_one_name_each_show_their_own_code() {
    let source = |caller: &str, turns: u32| {
        format!(
            "__attribute__((noipa)) static void twin(void) {{
                 for (volatile int i = 0; i < {turns}; i++) {{}}
             }}
             void other(void); {caller} {{ twin();"
        )
    };
    let shell = Shell::new();
    shell.compile(
        "second.o",
        &(source("void other(void)", 20_000_000) + "}"),
        &["-c"],
    );
    shell.compile(
        "twins",
        &(source("int main(void)", 90_000_000) + "other(); }"),
        &["second.o"],
    );
    shell
        .run("tdsample -e cpu-clock:u -o run.data -- ./twins")
        .ok();
    let import = |format| {
        shell
            .run(&format!(
                "tdsample --import run.data --annotate twin --format {format}"
            ))
            .ok()
    };
    let page = import("html");
    let codes = import("json").all("annotation");
    assert_eq!(codes.len(), 2);
    for code in codes {
        let address = code["instructions"][0].text("address");
        assert!(page.stdout.contains(address), "{code}");
    }
}

#[test]
fn a_long_name_loses_its_generic_arguments_and_keeps_its_operator() {
    let long = "Argument".repeat(9);
    let names = [
        (
            format!("std::operator< <char, std::traits<{long}> >"),
            "std::operator< <…>",
        ),
        (
            format!("std::less<{long}>::operator()<int>"),
            "std::less<…>::operator()<…>",
        ),
        (format!("io::operator<< <{long}>"), "io::operator<< <…>"),
        (
            format!("<Box<dyn Fn() -> {long}> as Drop>::drop"),
            "<Box<…> as Drop>::drop",
        ),
    ];
    let shell = with_hot(Shell::new());
    let heavy = instructions(&shell, "hot", "heavy");
    for (name, short) in names {
        let rename = format!("objcopy --redefine-sym 'heavy={name}' hot renamed");
        shell.run(&rename).ok();
        record(&shell, "renamed", &heavy);
        shell
            .run("tdsample --import run.data --format text")
            .ok()
            .prints(&format!(" {short}  "));
    }
}
