fn main() -> std::process::ExitCode {
    shared::tool::main(tdstat::run)
}
