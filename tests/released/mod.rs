//! Programs written against a release keep working, and what it stored still opens.

mod interface;
mod passes;
mod queue;
mod record;
mod shared;
mod state;

use std::fs;
use std::ops::Deref;

use landgate_test_forges::{Access, Account, Fake, NewPull, TestForge};

use crate::support::{Hosted, Invocation, Ran, World};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/samples");
const TODAY: &str = env!("CARGO_BIN_EXE_landgate");
const MAKEFILE: &str = r"printf 'check:\n\ttest ! -f bug\n' >Makefile";
const FIRST_CHANGE: &str = "sed -i 's/^20$/twenty/' numbers; save draft; echo 1 >one";
/// A forecast's keys hold git's version.
const PINNED_GIT: &str = "echo git version 2.47.3";

/// A release, by the commit that its folder of samples is named after.
#[derive(Clone, Copy, Debug)]
struct Release(&'static str);

const FIRST: Release = Release("8420859");
const LATEST: Release = Release("7f14147");
const RELEASES: [Release; 2] = [FIRST, LATEST];

impl Release {
    fn path(self, name: &str) -> String {
        format!("{SAMPLES}/{}/{name}", self.0)
    }

    fn sample(self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Puts the commits that it pushed into the remote of `world`.
    fn import(self, name: &str, world: &World) {
        world.sh_in("remote.git", &format!("git fast-import --quiet <'{}'", self.path(name)));
    }

    /// Puts one folder of its state in place of today's. A run must have made the state folder.
    fn restore(self, folder: &str, world: &World) {
        let sample = self.path(&format!("state/{folder}"));
        let state = world.state().display().to_string();
        world.sh(&format!("rm -rf '{state}/{folder}'; cp -R '{sample}' '{state}'"));
    }
}

/// The repository that the samples are about. Pull request 1 passes, 2 fails a test, 3 passes and
/// edits the same file as 1, and 4 conflicts with 1. The base has moved since they were opened.
struct Scene {
    hosted: Hosted,
    bot: Account,
    program: String,
}

impl Deref for Scene {
    type Target = Hosted;

    fn deref(&self) -> &Hosted {
        &self.hosted
    }
}

impl Scene {
    fn today() -> Self {
        Self::new(TODAY, Fake::github())
    }

    fn on_each_forge(program: &str) -> [Self; 2] {
        [Fake::github(), Fake::gitlab()].map(|forge| Self::new(program, forge))
    }

    fn new(program: &str, forge: Fake) -> Self {
        let files = format!(
            "seq 40 >numbers; mkdir t; touch t/fine; cat '{SAMPLES}/landgate.toml' >landgate.toml"
        );
        let hosted = Hosted::new(forge, &files);
        for script in [
            FIRST_CHANGE,
            "echo 'no socket at port 80' >t/young",
            "sed -i 's/^30$/thirty/' numbers",
            "sed -i 's/^20$/XX/' numbers",
        ] {
            hosted.open(NewPull::default(), script);
        }
        hosted.advance("touch newer");
        hosted.sh("git config user.name Lander; git config user.email lander@example.invalid");
        let bot = hosted.forge.add_account("bot", Access::Write);
        Self { hosted, bot, program: program.into() }
    }

    /// With `--json`. In `arguments`, `$FORGE` tells where the forge is, and gives the bot's token.
    fn call(&self, arguments: &str) -> Invocation {
        let api = if self.forge.kind() == "gitlab" { "api/v4" } else { "api/v3" };
        let flags = format!("--forge-url {}/{api} --repo {}", self.forge.url(), self.forge.repo());
        let arguments_in_full = format!("--json {}", arguments.replace("$FORGE", &flags));
        let call = self.binary(&self.program, &arguments_in_full);
        match arguments.contains("$FORGE") {
            true => call.env(&self.forge.token_variable(), &self.bot.token),
            false => call,
        }
    }

    fn run(&self, arguments: &str) -> Ran {
        self.call(arguments).run()
    }

    /// Has the queue take the pull requests with a label, and gives that to these. `more` is added to
    /// `[queue]`.
    fn offer(&self, numbers: &[u64], more: &str) {
        self.advance(&format!("printf '[queue]\\nlabel = \"ready\"\\n{more}' >>landgate.toml"));
        for &number in numbers {
            self.forge.add_label(number, "ready");
        }
    }

    fn main(&self) -> String {
        self.sh_in("remote.git", "git rev-parse main")
    }
}
