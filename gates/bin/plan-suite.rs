fn main() -> std::process::ExitCode {
    landgate::main(Some("plan-suite"))
}
