fn main() -> std::process::ExitCode {
    shared::tool::main(tdsample::run)
}
