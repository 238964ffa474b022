fn main() -> std::process::ExitCode {
    shared::tool::main(tddrill::run)
}
