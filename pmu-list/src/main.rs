//! The `pmu-list` program.

fn main() -> std::process::ExitCode {
    shared::tool::main(pmu_list::run)
}
