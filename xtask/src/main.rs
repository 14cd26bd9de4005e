//! Tasks for landgate's maintainers: `cargo xtask TASK`.

mod demo;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the five gates on a small repository made for the purpose
    Demo,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo => demo::run(),
    }
}
