fn main() -> std::process::ExitCode {
    shared::tool::main(evgen::run)
}
