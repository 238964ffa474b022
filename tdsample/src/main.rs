fn main() -> std::process::ExitCode {
    tdsample::fail_on_lost_pages();
    shared::tool::main(tdsample::run)
}
