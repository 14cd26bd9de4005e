fn main() -> std::process::ExitCode {
    landgate::main(Some("landing-diff"))
}
