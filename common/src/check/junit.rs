//! Finds the JUnit files that this run of a check wrote, and parses them. JUnit XML has no
//! standard, so this reads what its dialects share, and keeps a bounded part of it.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use bstr::ByteSlice;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use walkdir::WalkDir;

use super::excerpt;
use super::mask::Secrets;
use crate::config::JunitGlob;
use crate::model::{PathSet, TestCase, TestRun, identify, plain_ids};

const MAX_BYTES: u64 = 256 << 20;

/// This date marks a file as older than the run.
const OLD: SystemTime = SystemTime::UNIX_EPOCH;

/// The JUnit files that a check's glob matches in one checkout.
pub(super) struct Junit<'a> {
    pub glob: &'a JunitGlob,
    pub tree: &'a Path,
    pub quarantine: &'a [String],
}

/// What the JUnit files of one run say.
pub(super) struct Results {
    pub run: TestRun,
    /// pytest wrote them. Its exit codes have meanings of their own.
    pub is_pytest: bool,
    /// The failures that Node counts in a comment at the end of its file.
    pub counted_failures: usize,
}

impl Junit<'_> {
    /// Removes what earlier runs left. Any other match belongs to the tree, and is only backdated.
    pub fn set_old_files_aside(&self, warm: &PathSet) -> io::Result<()> {
        self.files()?.iter().try_for_each(|path| {
            if warm.contains(path.as_os_str().as_encoded_bytes().as_bstr()) {
                fs::remove_file(self.tree.join(path))
            } else {
                File::open(self.tree.join(path))?.set_modified(OLD)
            }
        })
    }

    /// Returns `None` if the run wrote no file, and an error that says what is wrong with those that it
    /// wrote. `has_exited_0` tells what the runner made of its tests.
    pub fn read(&self, secrets: &Secrets, has_exited_0: bool) -> Result<Option<Results>, String> {
        let pattern = self.glob.as_str();
        let written =
            self.written().map_err(|cause| format!("`{pattern}` cannot be read: {cause}"))?;
        if written.is_empty() {
            return Ok(None);
        }
        if written.iter().map(|(_, bytes)| bytes).sum::<u64>() > MAX_BYTES {
            return Err(format!("`{pattern}` holds more than 256 MiB of JUnit"));
        }
        let folder = &format!("{}/", self.tree.display());
        let mut parser = Parser::new(secrets, folder, has_exited_0);
        for (path, _) in written {
            let name = path.to_string_lossy();
            let bytes = fs::read(self.tree.join(&path)).map_err(|it| it.to_string());
            // What a test prints can be in any encoding, and ends up in the file as it is.
            bytes.and_then(|bytes| parser.add(&name, &String::from_utf8_lossy(&bytes))).map_err(
                |cause| secrets.mask(&format!("`{name}` cannot be read as JUnit: {cause}")),
            )?;
        }
        let mask = &|text: &str| secrets.mask(text);
        let run = identify(parser.cases, self.quarantine, mask);
        let skipped_ids = plain_ids(&parser.skipped, mask);
        Ok(Some(Results {
            run: TestRun { skipped_ids, ..run },
            is_pytest: parser.is_pytest,
            counted_failures: parser.counted_failures,
        }))
    }

    /// Lists the files that this run wrote, with their sizes.
    fn written(&self) -> io::Result<Vec<(PathBuf, u64)>> {
        let mut written = Vec::new();
        for path in self.files()? {
            let metadata = self.tree.join(&path).metadata()?;
            if metadata.modified()? != OLD {
                written.push((path, metadata.len()));
            }
        }
        Ok(written)
    }

    /// Lists matches relative to the tree. Links are not followed, since they may lead anywhere.
    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let inside = |path: &Path| path.strip_prefix(self.tree).unwrap_or(path).to_owned();
        let walk = WalkDir::new(self.tree).min_depth(1).sort_by_file_name().into_iter();
        let mut files = Vec::new();
        for entry in walk.filter_entry(|entry| self.glob.may_match_below(&inside(entry.path()))) {
            let entry = entry?;
            let path = inside(entry.path());
            if entry.file_type().is_file() && self.glob.matches(&path) {
                files.push(path);
            }
        }
        Ok(files)
    }
}

/// This is what pytest calls its one suite.
const PYTEST: &str = "pytest";

const MAX_FAILURES: usize = 10_000;
const MAX_DEPTH: usize = 64;
const MAX_LINES: usize = 5;

/// A parser that collects the tests of several JUnit files.
struct Parser<'a> {
    secrets: &'a Secrets,
    /// The checkout's folder differs from run to run, and must not make two tests of one.
    folder: &'a str,
    has_exited_0: bool,
    cases: Vec<TestCase>,
    failures: usize,
    skipped: Vec<TestCase>,
    /// Each test repeats the names of its suites, so this can be far more than the files hold.
    bytes_of_names: u64,
    is_pytest: bool,
    counted_failures: usize,
}

/// An XML element whose end tag has not been read yet.
enum Element {
    Suite { name: String },
    Case(Case),
    Failure { message: String },
    Other,
}

/// One `<testcase>` element.
#[derive(Default)]
struct Case {
    file: String,
    class: String,
    name: String,
    is_flaky: bool,
    is_skipped: bool,
    /// Node marks a test as `todo` if it may fail. Such a test does not count.
    is_todo: bool,
    failure: Option<String>,
}

/// The parser's state within one file.
#[derive(Default)]
struct Document {
    path: Rc<str>,
    open: Vec<Element>,
    has_root: bool,
    counts_failures: bool,
    shows_failures: bool,
    /// Maps a group and a name to their entries, as indexes into `entries`.
    entries_of: HashMap<(String, String), Vec<usize>>,
    entries: Vec<(TestCase, Repeats)>,
}

/// What it means if a file has several entries with one group and one name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Repeats {
    /// They are one test, since its language allows no namesakes. gotestsum and Gradle write each
    /// attempt, and pytest writes a failing teardown apart.
    OneTest,
    /// They are namesakes, as JavaScript's runners allow.
    Namesakes,
    /// They are attempts only if the last one passed, and the runner was content.
    Unknown,
}

impl<'a> Parser<'a> {
    fn new(secrets: &'a Secrets, folder: &'a str, has_exited_0: bool) -> Self {
        Self {
            secrets,
            folder,
            has_exited_0,
            cases: Vec::new(),
            failures: 0,
            skipped: Vec::new(),
            bytes_of_names: 0,
            is_pytest: false,
            counted_failures: 0,
        }
    }

    fn add(&mut self, path: &str, text: &str) -> Result<(), String> {
        if text.starts_with('\u{fffd}') {
            return Err("it is not UTF-8".to_owned());
        }
        let text = text.replace("\r\n", "\n");
        let mut reader = Reader::from_str(&text);
        reader.config_mut().expand_empty_elements = true;
        let mut document = Document { path: path.into(), ..Document::default() };
        loop {
            let taken = match reader.read_event() {
                Ok(Event::Eof) => break,
                Ok(event) => self.take(event, &mut document),
                Err(error) => Err(error.to_string()),
            };
            taken.map_err(|cause| {
                let read = text.bytes().take(reader.buffer_position() as usize);
                format!("line {}: {cause}", read.filter(|byte| *byte == b'\n').count() + 1)
            })?;
        }
        document.require_whole()?;
        self.cases.extend(document.into_tests(self.has_exited_0));
        Ok(())
    }

    fn take(&mut self, event: Event<'_>, document: &mut Document) -> Result<(), String> {
        match (event, document.open.last_mut()) {
            (Event::Start(element), _) => self.open(&element, document)?,
            (Event::End(_), _) => self.close(document)?,
            (Event::Text(text), Some(Element::Failure { message })) => {
                message.push_str(&text.unescape().map_err(|error| error.to_string())?);
            }
            (Event::Comment(text), _) => {
                if let Some(("fail" | "cancelled", count)) =
                    text.to_str_lossy().trim().split_once(' ')
                {
                    let count = count.parse().unwrap_or(0);
                    self.counted_failures = self.counted_failures.saturating_add(count);
                }
            }
            (Event::CData(text), Some(Element::Failure { message })) => {
                message.push_str(&String::from_utf8_lossy(&text));
            }
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, element: &BytesStart<'_>, document: &mut Document) -> Result<(), String> {
        let get = |name| attribute(element, name).map_err(|error| error.to_string());
        let name = element.local_name();
        if document.open.len() >= MAX_DEPTH {
            return Err(format!("elements nest more than {MAX_DEPTH} deep"));
        }
        let opened = match (name.as_ref(), document.open.last_mut()) {
            (b"testsuites" | b"testsuite", _) => {
                document.has_root = true;
                for count in [get("failures")?, get("errors")?] {
                    document.counts_failures |= count.trim().parse().is_ok_and(|n: u64| n > 0);
                }
                // The outermost element is often named after the run.
                let name = if name.as_ref() == b"testsuite" { get("name")? } else { String::new() };
                self.is_pytest |= name == PYTEST;
                Element::Suite { name }
            }
            (_, None) => return Err("its root is not <testsuites> or <testsuite>".to_owned()),
            (b"testcase", _) => Element::Case(Case {
                file: get("file")?,
                class: get("classname")?,
                name: get("name")?,
                is_skipped: matches!(get("status")?.as_str(), "notrun" | "disabled" | "skipped"),
                ..Case::default()
            }),
            (b"failure" | b"error", Some(Element::Case(_) | Element::Suite { .. })) => {
                document.shows_failures = true;
                Element::Failure { message: get("message")? + "\n" }
            }
            (b"skipped", Some(Element::Case(case))) => {
                case.is_skipped = true;
                case.is_todo = get("type")? == "todo";
                Element::Other
            }
            (b"flakyFailure" | b"flakyError", parent) => {
                if let Some(Element::Case(case)) = parent {
                    case.is_flaky = true;
                }
                document.shows_failures = true;
                Element::Other
            }
            _ => Element::Other,
        };
        document.open.push(opened);
        Ok(())
    }

    fn close(&mut self, document: &mut Document) -> Result<(), String> {
        let case = match (document.open.pop(), document.open.last_mut()) {
            (Some(Element::Case(case)), _) => case,
            (Some(Element::Failure { message }), Some(Element::Case(case))) => {
                case.failure.get_or_insert(message);
                return Ok(());
            }
            // A suite that failed outside its tests stands for itself.
            (Some(Element::Failure { message }), Some(Element::Suite { name })) => {
                Case { class: name.clone(), failure: Some(message), ..Case::default() }
            }
            _ => return Ok(()),
        };
        let is_skipped = case.is_todo || (case.is_skipped && case.failure.is_none());
        self.failures += usize::from(!is_skipped && case.failure.is_some());
        if self.failures > MAX_FAILURES {
            return Err(format!("more than {MAX_FAILURES} tests fail"));
        }
        let portable = |text: &str| text.replace(self.folder, "");
        let test = TestCase {
            report: document.path.clone(),
            group: portable(&document.group_of(&case)),
            class: portable(&case.class),
            name: portable(&case.name),
            // A message is masked before it is cut, since the cut could leave less than a piece.
            failure: case
                .failure
                .as_ref()
                .map(|it| excerpt::of_message(&self.secrets.mask(&portable(it)), MAX_LINES)),
            is_flaky: case.is_flaky,
        };
        self.bytes_of_names += (test.report.len() + test.group.len() + test.name.len()) as u64;
        if self.bytes_of_names > MAX_BYTES {
            return Err("the names of its tests take more than 256 MiB".to_owned());
        }
        if is_skipped {
            self.skipped.push(test);
            return Ok(());
        }
        let repeats = document.repeats_of(&case.class);
        let entries = document.entries_of.entry((test.group.clone(), test.name.clone()));
        entries.or_default().push(document.entries.len());
        document.entries.push((test, repeats));
        Ok(())
    }
}

impl Document {
    fn suites(&self) -> impl Iterator<Item = &str> {
        self.open.iter().filter_map(|open| match open {
            Element::Suite { name } if !name.is_empty() => Some(name.as_str()),
            _ => None,
        })
    }

    fn group_of(&self, case: &Case) -> String {
        let mut parts: Vec<&str> = [case.file.as_str()].into_iter().chain(self.suites()).collect();
        parts.retain(|part| !part.is_empty());
        parts.push(&case.class);
        parts.dedup();
        parts.join(" > ")
    }

    fn repeats_of(&self, class: &str) -> Repeats {
        // Node gives every test the class `test`, and vitest the name of its file.
        let extension = class.rsplit('.').next().unwrap_or_default();
        let is_script = ["js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts"].contains(&extension);
        match self.suites().last() {
            _ if class == "test" || is_script => Repeats::Namesakes,
            Some(suite) if suite == PYTEST || suite == class => Repeats::OneTest,
            _ => Repeats::Unknown,
        }
    }

    /// Lists the tests in the file's order. Of several attempts at one, a single entry stays.
    fn into_tests(self, has_exited_0: bool) -> Vec<TestCase> {
        let mut entries = self.entries;
        let mut dropped = BTreeSet::new();
        for indexes in self.entries_of.into_values() {
            let [.., _, last] = indexes[..] else { continue };
            let failed = indexes.iter().copied().find(|&it| entries[it].0.failure.is_some());
            let (test, repeats) = &mut entries[last];
            let is_retried = has_exited_0 && failed.is_some() && test.failure.is_none();
            let kept = match repeats {
                Repeats::OneTest | Repeats::Unknown if is_retried => {
                    test.is_flaky = true;
                    last
                }
                Repeats::OneTest => failed.unwrap_or(last),
                Repeats::Namesakes | Repeats::Unknown => continue,
            };
            dropped.extend(indexes.into_iter().filter(|&index| index != kept));
        }
        let entries = entries.into_iter().enumerate();
        entries.filter(|(index, _)| !dropped.contains(index)).map(|(_, (test, _))| test).collect()
    }

    fn require_whole(&self) -> Result<(), String> {
        let cause = if !self.has_root {
            "it holds no <testsuite>"
        } else if !self.open.is_empty() {
            "it is cut short"
        } else if self.counts_failures && !self.shows_failures {
            "it counts failures, and shows none"
        } else {
            return Ok(());
        };
        Err(cause.to_owned())
    }
}

/// Returns an empty string if the attribute is missing.
fn attribute(element: &BytesStart<'_>, name: &str) -> quick_xml::Result<String> {
    let Some(attribute) = element.try_get_attribute(name)? else { return Ok(String::new()) };
    Ok(attribute.unescape_value()?.into_owned())
}
