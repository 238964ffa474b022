//! Addresses into names, wherever the code and its debug information are.

use super::{HOT, assert_three_to_one, hotspot, with_hot};
use tests::{Output, Shell, Values};

fn has_lines(output: &Output) -> bool {
    hotspot(output, "heavy")["lines"][0]["text"]
        .as_str()
        .is_some_and(|text| text.ends_with("the hot line"))
}

#[test]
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
fn split_and_compressed_debug_information_is_found() {
    let shell = with_hot(Shell::new());
    shell
        .run("objcopy --only-keep-debug --compress-debug-sections hot hot.debug")
        .ok();
    shell.run("objcopy --strip-all --add-gnu-debuglink=hot.debug hot linked && objcopy --strip-all hot stripped").ok();
    assert!(has_lines(&shell.run("tdsample -- ./linked plain 0.1").ok()));
    let old_form =
        "objcopy --compress-debug-sections=zlib-gnu hot old; tdsample -- ./old plain 0.1";
    assert!(has_lines(&shell.run(old_form).ok()));

    let output = shell.run("tdsample -- ./stripped plain 0.2").ok();
    let address = shell
        .run("nm hot | sed -n 's/^0*\\(.*\\) T heavy$/\\1/p'")
        .ok()
        .stdout;
    assert_eq!(
        output.first("hotspot").text("symbol"),
        format!("stripped+0x{}", address.trim())
    );
    assert!(
        output
            .note("no-symbols")
            .text("fix")
            .contains("--debug-dir")
    );

    let by_id =
        "id=$(readelf -n hot | sed -n 's/.*Build ID: //p'); mkdir -p debug/.build-id/${id:0:2}
                 mv hot.debug debug/.build-id/${id:0:2}/${id:2}.debug";
    assert!(has_lines(
        &shell
            .run(&format!(
                "{by_id}; tdsample --debug-dir debug -- ./stripped plain 0.1"
            ))
            .ok()
    ));
}

#[test]
fn a_binary_that_changed_gives_no_names() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let shell = Shell::new();
        shell.compile("hot", HOT, &[build_id, "-ldl"]);
        shell.run("tdsample -o run.data -- ./hot plain 0.2").ok();
        assert_three_to_one(&shell.run("tdsample --import run.data").ok());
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
fn a_stream_is_dated_by_its_samples() {
    let shell = Shell::new();
    shell.compile("hot", HOT, &["-Wl,--build-id=none", "-ldl"]);
    shell.compile(
        "other",
        HOT,
        &["-Wl,--build-id=none", "-ldl", "-Dheavy=wrong"],
    );
    shell.run("tdsample -o run.data -- ./hot plain 0.2").ok();
    assert_three_to_one(&shell.run("cat run.data | tdsample --import -").ok());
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
fn edited_source_is_not_shown() {
    let output = with_hot(Shell::new())
        .run("touch -d tomorrow hot.c; tdsample -- ./hot plain 0.1")
        .ok();
    output.note("source-changed");
    assert!(!has_lines(&output));
}

#[test]
fn generated_code_is_named_and_its_name_stays_text() {
    let shell = with_hot(Shell::new());
    let script = "tdsample -g -o run.data -- sh -c 'echo $$ >pid; exec ./hot jit 0.1'
                  trap 'rm /tmp/perf-$(cat pid).map' EXIT
                  for format in text svg folded html; do tdsample --import run.data --format $format >$format; done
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
    let output = shell.run("tdsample -- ./hot plain 0.2").ok();
    assert_eq!(
        output.column("hotspot", "symbol")[..2],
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
    assert_three_to_one(&output);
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
fn lines_agree_with_addr2line_for_each_kind_of_debug_information() {
    let shell = Shell::new();
    for flags in [
        &["-O2", "-gdwarf-5"][..],
        &["-O2", "-gdwarf-4", "-flto"],
        &["-O0", "-gdwarf-3", "-no-pie"],
    ] {
        shell.compile("hot", HOT, &[flags, &["-ldl"]].concat());
        // clang writes no table of ranges.
        for prepare in ["true", "objcopy -R .debug_aranges hot"] {
            let output = shell
                .run(&format!(
                    "{prepare}; tdsample --annotate heavy -- ./hot plain 0.05"
                ))
                .ok();
            assert_eq!(
                hotspot(&output, "heavy")["lines"][0].text("inlined"),
                "churn"
            );
            let code = output.first("annotation")["instructions"]
                .as_array()
                .unwrap()
                .clone();
            let addresses = Vec::from_iter(code.iter().map(|it| it.text("address"))).join(" ");
            let theirs = shell
                .run(&format!(
                    "addr2line -e hot {addresses} | sed 's/.*://; s/ .*//'"
                ))
                .ok()
                .stdout;
            assert_eq!(
                String::from_iter(code.iter().map(|it| format!("{}\n", it["line"]))),
                theirs,
                "{flags:?}"
            );
        }
    }
}

#[test]
fn inlined_calls_come_from_the_split_unit_of_the_same_build() {
    let shell = Shell::new();
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        shell.compile("hot.o", HOT, &["-c", "-gsplit-dwarf", version]);
        let output = shell
            .run("cc hot.o -ldl -o hot; tdsample -- ./hot plain 0.05")
            .ok();
        let line = &hotspot(&output, "heavy")["lines"][0];
        assert!(
            has_lines(&output) && line["inlined"] == "churn" && line["called_from"].is_string(),
            "{line}"
        );
        shell.compile(
            "hot.o",
            HOT,
            &["-c", "-gsplit-dwarf", version, "-Dchurn=wrong"],
        );
        assert!(hotspot(&shell.run("tdsample -- ./hot plain 0.05").ok(), "heavy")["lines"][0]["inlined"].is_null());
    }
}

#[test]
fn the_usual_text_has_the_lines_of_the_hottest_functions_or_says_why_not() {
    let shell = with_hot(Shell::new());
    shell
        .run("tdsample -e cpu-clock:u -o run.data -- ./hot plain 0.2")
        .ok();
    let (records, text) = (
        shell.run("tdsample --import run.data").ok(),
        "tdsample --import run.data --format text",
    );
    let shown = shell.run(text).ok();
    for symbol in ["heavy", "light"] {
        let line = format!("hot.c:{} ", hotspot(&records, symbol)["lines"][0]["line"]);
        assert!(
            shown
                .stdout
                .split(symbol)
                .nth(1)
                .unwrap()
                .lines()
                .nth(1)
                .unwrap()
                .contains(&line),
            "{shown}"
        );
    }
    assert!(!shown.stdout.contains("of hot have no"), "{shown}");
    let bare = shell
        .run("strip -g hot; tdsample -e cpu-clock:u --format text -- ./hot plain 0.1")
        .ok();
    assert!(bare.stdout.contains("of hot have no"), "{bare}");
}

#[test]
fn very_large_compressed_debug_information_gives_lines_and_inlined_calls() {
    let shell = Shell::new();
    let ballast = r#"asm(".pushsection .debug_str, \"MS\", %progbits, 1; .fill 34000000, 1, 97; .byte 0; .popsection");"#;
    shell.compile(
        "first.o",
        "int first(int n) { return n + 1; }",
        &["-c", "-gdwarf-5"],
    );
    shell.compile(
        "whole",
        &format!("{HOT}{ballast}"),
        &[
            "-gdwarf-5",
            "-ffunction-sections",
            "-fno-omit-frame-pointer",
            "first.o",
            "-ldl",
        ],
    );
    shell.run("objcopy --compress-debug-sections whole packed; tdsample -g -e cpu-clock:u -o run.data -- ./packed plain 0.1").ok();
    let [flat, verbose, stacks] =
        ["", "-v", "-g"].map(|it| shell.run(&format!("tdsample --import run.data {it}")).ok());
    let lines = |output: &Output| {
        let lines = ["heavy", "light"]
            .map(|symbol| hotspot(output, symbol)["lines"].as_array().unwrap().clone());
        Vec::from_iter(
            lines
                .concat()
                .iter()
                .map(|it| ["file", "line", "samples", "text"].map(|key| it[key].clone())),
        )
    };
    assert!(
        has_lines(&flat) && lines(&flat) == lines(&verbose),
        "{flat}{verbose}"
    );
    for output in [flat, verbose, stacks] {
        assert_eq!(
            hotspot(&output, "heavy")["lines"][0].text("inlined"),
            "churn"
        );
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_function_inside_a_type_has_its_inlined_calls() {
    let source = "static inline __attribute__((always_inline)) void turn(void) { for (volatile int i = 0; i < 50000000; i++) {} }
                  __attribute__((noinline)) void outer(void) { struct Local { __attribute__((noinline)) static void run(void) { turn(); } }; Local::run(); }
                  int main(void) { outer(); }";
    let shell = Shell::new();
    shell.write("local.cc", source);
    let output = shell
        .run("cc -g -O1 -fno-exceptions local.cc -o local && tdsample -e cpu-clock:u -- ./local")
        .ok();
    assert_eq!(
        output.first("hotspot")["lines"][0].text("inlined"),
        "turn",
        "{output}"
    );
}

#[test]
fn a_line_is_called_inlined_only_if_most_of_its_samples_are() {
    let source = "#line 20
                  #define SPIN(turns) for (volatile int i = 0; i < turns; i++) {}
                  static inline void turn(void) { SPIN(9000000) } int main(void) { turn(); SPIN(90000000) }";
    let shell = Shell::new();
    shell.compile("mixed", source, &[]);
    let line = &hotspot(
        &shell.run("tdsample -e cpu-clock:u -- ./mixed").ok(),
        "main",
    )["lines"][0];
    assert!(line["line"] == 21 && line["inlined"].is_null(), "{line}");
}

#[test]
fn functions_of_one_name_each_show_their_own_code() {
    let source = |caller: &str, turns: u32| {
        format!(
            "__attribute__((noipa)) static void twin(void) {{ for (volatile int i = 0; i < {turns}; i++) {{}} }}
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
    let (page, codes) = (import("html"), import("json").all("annotation"));
    assert_eq!(codes.len(), 2);
    codes.iter().for_each(|code| {
        assert!(
            page.stdout
                .contains(code["instructions"][0].text("address")),
            "{code}"
        )
    });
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
    for (name, short) in names {
        let rename = format!("objcopy --redefine-sym 'heavy={name}' hot renamed");
        shell
            .run(&format!(
                "{rename}; tdsample --format text -- ./renamed plain 0.02"
            ))
            .ok()
            .prints(&format!(" {short}  "));
    }
}
