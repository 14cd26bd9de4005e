fn main() -> std::process::ExitCode {
    landgate::main(None)
}
