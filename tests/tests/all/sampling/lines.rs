//! Source lines and inlined calls, from each form of debug information.

use super::{
    HOT, hotspot,
    program::{PID, instructions, mapped, record, recording_of},
    recording::Sample,
    with_hot,
};
use serde_json::Value;
use tests::{Output, Shell, Values};

fn import(shell: &Shell, options: &str) -> Output {
    let script = format!("tdsample --import run.data {options}");
    shell.run(&script).ok()
}

/// Records one sample at each instruction of a function, and imports that.
fn sample_function(shell: &Shell, binary: &str, symbol: &str) -> Output {
    record(shell, binary, &instructions(shell, binary, symbol));
    import(shell, "")
}

/// The line of hot.c's `churn`, as a part of `heavy`.
#[track_caller]
fn hot_line(output: &Output) -> Value {
    let heavy = hotspot(output, "heavy");
    let mut lines = heavy["lines"].as_array().into_iter().flatten();
    let line = lines.find(|line| line["line"] == 24);
    line.unwrap_or_else(|| panic!("no hot line: {output}"))
        .clone()
}

#[track_caller]
fn assert_has_text_and_inlined_call(output: &Output) {
    let line = hot_line(output);
    assert!(line.text("text").ends_with("the hot line"), "{line}");
    assert_eq!(line.text("inlined"), "churn");
    assert!(line.text("called_from").ends_with("hot.c:28"), "{line}");
}

#[test]
fn compressed_debug_information_is_read() {
    let shell = with_hot(Shell::new());
    for form in ["zlib", "zlib-gnu", "zstd"] {
        let compress = format!("objcopy --compress-debug-sections={form} hot compressed");
        shell.run(&compress).ok();
        assert_has_text_and_inlined_call(&sample_function(&shell, "compressed", "heavy"));
    }
}

/// Compiles hot.c between two units that each have 300 KB of debug information.
fn with_hot_between_large_units(flags: &str) -> Shell {
    let shell = Shell::new();
    let names: String = (0..40_000).map(|it| format!("E{it},")).collect();
    for unit in ["first", "last"] {
        let source = format!("enum {{ {names} }} {unit}(int n) {{ return n + 1; }}");
        shell.write(&format!("{unit}.c"), source);
    }
    shell.write("hot.c", HOT);

    let compile = format!("cc -O2 -g {flags} -pthread first.c hot.c last.c -ldl -o plain");
    shell.run(&compile).ok();
    shell
}

#[test]
fn compression_changes_no_line_of_a_unit_among_others() {
    for (flags, removed) in [("", ".none"), ("-flto", ".none"), ("", ".debug_aranges")] {
        let shell = with_hot_between_large_units(flags);
        let compress = format!("objcopy -R {removed} --compress-debug-sections plain hot");
        shell.run(&compress).ok();

        let plain = hotspot(&sample_function(&shell, "plain", "heavy"), "heavy");
        let output = sample_function(&shell, "hot", "heavy");
        assert_has_text_and_inlined_call(&output);
        assert_eq!(
            hotspot(&output, "heavy")["lines"],
            plain["lines"],
            "{flags}"
        );
    }
}

#[test]
fn units_after_the_last_with_samples_are_not_decompressed() {
    let shell = with_hot_between_large_units("");
    // The damage lies in the last unit, where it would cost the whole section if it were read.
    let damage = r"objcopy --compress-debug-sections plain hot &&
        set -- $(readelf -SW hot | sed -n 's/.*\.debug_info *PROGBITS *[0-9a-f]* //p') &&
        dd if=/dev/zero of=hot conv=notrunc bs=1 count=2000 seek=$((0x$1 + 0x$2 - 2000))";
    shell.run(damage).ok();

    let mut addresses = instructions(&shell, "hot", "heavy");
    // Neither a stub of the PLT nor the file's header has a unit to search for.
    let stub = "objdump -h hot | awk '$2 == \".plt\" { print $4 }'";
    let stub = u64::from_str_radix(shell.run(stub).ok().stdout.trim(), 16).unwrap();
    addresses.extend([stub, 8]);
    record(&shell, "hot", &addresses);
    assert_has_text_and_inlined_call(&import(&shell, ""));

    // Without the table of ranges, the whole section is read.
    let hide = r"LC_ALL=C sed -i 's/\.debug_aranges/.other_aranges/' hot";
    shell.run(hide).ok();
    assert!(sample_function(&shell, "hot", "heavy").has_note("no-lines"));
}

#[test]
fn a_separate_debug_file_is_found_by_its_link_or_its_build_id() {
    let shell = with_hot(Shell::new());
    let heavy = instructions(&shell, "hot", "heavy");
    let split = "objcopy --only-keep-debug --compress-debug-sections hot hot.debug &&
                 objcopy --strip-all --add-gnu-debuglink=hot.debug hot linked &&
                 objcopy --strip-all hot stripped";
    shell.run(split).ok();

    record(&shell, "linked", &heavy);
    assert_has_text_and_inlined_call(&import(&shell, ""));

    record(&shell, "stripped", &heavy);
    let output = import(&shell, "");
    let stand_in = format!("stripped+{:#x}", heavy[0]);
    assert_eq!(output.column("hotspot", "symbol"), [stand_in.as_str()]);
    assert!(
        output
            .note("no-symbols")
            .text("fix")
            .contains("--debug-dir")
    );

    let file_by_id = "id=$(readelf -n hot | sed -n 's/.*Build ID: //p')
                      mkdir -p debug/.build-id/${id:0:2}
                      mv hot.debug debug/.build-id/${id:0:2}/${id:2}.debug";
    shell.run(file_by_id).ok();
    assert_has_text_and_inlined_call(&import(&shell, "--debug-dir debug"));
}

#[test]
fn edited_source_is_not_shown() {
    let shell = with_hot(Shell::new());
    shell.run("touch -d tomorrow hot.c").ok();

    let output = sample_function(&shell, "hot", "heavy");
    output.note("source-changed");
    assert!(hot_line(&output)["text"].is_null(), "{output}");
}

#[test]
fn lines_agree_with_binutils_for_each_kind_of_debug_information() {
    let shell = Shell::new();
    // The unit under test is not the first, so its offset matters.
    shell.compile("first.o", "int first(int n) { return n + 1; }", &["-c"]);
    shell.write("hot.c", HOT);

    for flags in [
        "-O2 -gdwarf-5",
        "-O2 -gdwarf-4 -flto",
        "-O0 -gdwarf-3 -no-pie",
    ] {
        let compile = format!("cc {flags} -pthread first.o hot.c -ldl -o hot");
        shell.run(&compile).ok();
        assert_lines_agree_with_binutils(&shell, flags);

        // clang writes no table of ranges.
        shell.run("objcopy -R .debug_aranges hot").ok();
        assert_lines_agree_with_binutils(&shell, flags);
    }
}

fn assert_lines_agree_with_binutils(shell: &Shell, flags: &str) {
    assert_has_text_and_inlined_call(&sample_function(shell, "hot", "heavy"));

    let annotation = import(shell, "--annotate heavy").first("annotation");
    let mut addresses = String::new();
    let mut ours = String::new();
    for instruction in annotation["instructions"].as_array().unwrap() {
        addresses += &format!(" {}", instruction.text("address"));
        ours += &format!("{}\n", instruction["line"]);
    }

    let script = format!("addr2line -e hot {addresses} | sed 's/.*://; s/ .*//'");
    assert_eq!(ours, shell.run(&script).ok().stdout, "{flags}");
}

#[test]
fn code_that_the_linker_dropped_lends_no_lines() {
    // DWARF places a dropped function at 0, so a long one covers the addresses of real code.
    let dropped = r#"void dropped(void) { asm(".fill 65536, 4, 0"); }"#;
    let shell = Shell::new();
    shell.compile("dropped.o", dropped, &["-c", "-ffunction-sections"]);

    let flags = ["-ffunction-sections", "-Wl,--gc-sections", "-ldl"];
    shell.compile("hot", HOT, &[&flags[..], &["dropped.o"]].concat());
    assert_has_text_and_inlined_call(&sample_function(&shell, "hot", "heavy"));

    for source in [format!("{HOT}{dropped}"), format!("{dropped}{HOT}")] {
        shell.compile("hot", &source, &flags);
        assert_has_text_and_inlined_call(&sample_function(&shell, "hot", "heavy"));
    }
}

#[test]
fn inlined_calls_come_from_the_split_unit_of_the_same_build() {
    let shell = Shell::new();
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        shell.compile("hot.o", HOT, &["-c", "-gsplit-dwarf", version]);
        shell.run("cc hot.o -pthread -ldl -o hot").ok();
        let line = hot_line(&sample_function(&shell, "hot", "heavy"));
        assert_eq!(line.text("inlined"), "churn");
        assert!(line.text("called_from").ends_with(":28"), "{line}");

        let other_build = ["-c", "-gsplit-dwarf", version, "-Dchurn=wrong"];
        shell.compile("hot.o", HOT, &other_build);
        assert!(hot_line(&import(&shell, ""))["inlined"].is_null());
    }
}

#[test]
fn the_usual_text_has_the_lines_of_the_hottest_functions_or_says_why_not() {
    let shell = with_hot(Shell::new());
    let addresses = ["heavy", "light"].map(|it| instructions(&shell, "hot", it));
    record(&shell, "hot", &addresses.concat());

    let records = import(&shell, "");
    let text = import(&shell, "--format text");
    for symbol in ["heavy", "light"] {
        let expected = format!("hot.c:{} ", hotspot(&records, symbol)["lines"][0]["line"]);
        let mut from_function = text.stdout.lines().skip_while(|it| !it.contains(symbol));
        assert!(from_function.nth(1).unwrap().contains(&expected), "{text}");
    }
    assert!(!text.stdout.contains("of hot have no"), "{text}");

    shell.run("strip -g hot").ok();
    record(&shell, "hot", &addresses.concat());
    import(&shell, "--format text").prints("of hot have no");
}

#[test]
fn a_cold_module_with_very_large_compressed_debug_information_has_its_inlined_calls() {
    let padding = r#"asm(".pushsection .debug_str, \"MS\", %progbits, 1;"
                         ".fill 34000000, 1, 97; .byte 0; .popsection");"#;
    let shell = Shell::new();
    shell.compile("hot", &format!("{HOT}{padding}"), &["-gdwarf-5", "-ldl"]);
    shell.run("objcopy --compress-debug-sections hot").ok();

    let mut recording = recording_of(&shell, "hot");
    for address in instructions(&shell, "hot", "heavy") {
        recording.sample(Sample::at(PID, mapped(address)));
    }
    recording.sample(Sample {
        period: 1_000_000,
        ..Sample::at(PID, 0x10)
    });
    shell.write("run.data", &recording.bytes);

    let usual = import(&shell, "");
    assert!(hotspot(&usual, "heavy").number("share") < 0.1, "{usual}");
    assert_has_text_and_inlined_call(&usual);
    assert_eq!(usual.stdout, import(&shell, "-v").stdout);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn a_function_inside_a_type_has_its_inlined_calls() {
    let source = "
        static inline __attribute__((always_inline)) void turn() {
            for (volatile int i = 0; i < 50000000; i++) {}
        }
        void outer() {
            struct Local { __attribute__((noinline)) static void run() { turn(); } };
            Local::run();
        }
        int main() { outer(); }";
    let shell = Shell::new();
    shell.write("local.cc", source);
    shell
        .run("cc -g -O1 -fno-exceptions local.cc -o local")
        .ok();

    let output = sample_function(&shell, "local", "_ZZ5outervEN5Local3runEv");
    assert_eq!(output.first("hotspot")["lines"][0].text("inlined"), "turn");
}

#[test]
fn a_line_is_called_inlined_only_if_most_of_its_samples_are() {
    let source = r#"#line 20
        #define NOPS(count) asm volatile(".rept " #count "; nop; .endr");
        static inline void turn(void) { NOPS(INNER) } int main(void) { turn(); NOPS(50) }"#;
    let shell = Shell::new();

    for (inner, inlined) in [("10", None), ("90", Some("turn"))] {
        shell.compile("mixed", &source.replace("INNER", inner), &[]);
        let output = sample_function(&shell, "mixed", "main");
        let line = &hotspot(&output, "main")["lines"][0];
        assert_eq!(line["line"], 21);
        assert_eq!(line["inlined"].as_str(), inlined);
    }
}
