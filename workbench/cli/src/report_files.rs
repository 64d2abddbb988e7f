//! Where reports go.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use laas_report::{CSV_HEADER, Report};
use laas_results::Attempt;
use laas_workflow::{Error, Workspace, files};

/// The folder of a workspace that reports go to, unless they are sent elsewhere.
const FOLDER: &str = "reports";
/// Leaves room for a version and a number in a file system's 255 bytes.
const LONGEST_STEM: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
enum Format {
    #[strum(serialize = "html", serialize = "htm")]
    Html,
    #[strum(serialize = "md", serialize = "markdown")]
    Markdown,
    #[strum(serialize = "xml", serialize = "junit")]
    Junit,
    #[strum(serialize = "csv")]
    Cases,
}

/// A file to write a report to, and in which format: `FILE.html`, `.md`, `.xml` or `.csv`, or
/// `FORMAT=FILE` for any other name.
#[derive(Clone, Debug)]
pub struct Target {
    path: PathBuf,
    format: Format,
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let stated = text.split_once('=').and_then(|(name, path)| Some((name.parse().ok()?, path)));
        let implied = || Some((Path::new(text).extension()?.to_str()?.parse().ok()?, text));
        let found = stated.or_else(implied).filter(|(_, path)| !path.is_empty());
        let (format, path) =
            found.ok_or("end the name in .html, .md, .xml or .csv, or write md=FILE")?;
        Ok(Self { path: path.into(), format })
    }
}

impl Target {
    /// The page on an attempt, in a workspace. No two attempts share a name, and a page that is
    /// rebuilt does not replace the first, which alone has the case ids.
    pub fn of_attempt(workspace: &Workspace, attempt: &Attempt, rebuilt: bool) -> Self {
        let suffix = if rebuilt { "-rebuilt" } else { "" };
        Self::page(workspace, &(Self::stem(attempt) + suffix))
    }

    /// The page on an attempt, in a folder beside this one that is named for it, and the way there.
    /// Only a page with a page's name has one.
    pub fn beside(&self, attempt: &Attempt) -> Option<(Self, String)> {
        let ending = self.path.extension()?.to_str()?.parse().ok()?;
        let way =
            format!("{}-reports/{}.html", self.path.file_stem()?.to_str()?, Self::stem(attempt));
        let page = Self { path: files::folder_of(&self.path).join(&way), format: Format::Html };
        ([ending, self.format] == [Format::Html; 2]).then_some((page, way))
    }

    fn stem(attempt: &Attempt) -> String {
        let pin = attempt.judged.attempt.verifier.pin();
        let safe = |c: char| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' };
        let stem: String = pin.chars().map(safe).take(LONGEST_STEM).collect();
        let stem = stem.trim_start_matches(['.', '-']);
        format!("{stem}-event-{}", attempt.judged.sequence)
    }

    /// A page with this name, in a workspace.
    pub fn page(workspace: &Workspace, name: &str) -> Self {
        let path = workspace.root.join(FOLDER).join(format!("{name}.html"));
        Self { path: path.strip_prefix(".").unwrap_or(&path).to_owned(), format: Format::Html }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it is to be the CSV of cases.
    pub fn lists_cases(&self) -> bool {
        self.format == Format::Cases
    }

    /// Refuses a file that would destroy one of these inputs, or be read as part of one next time.
    pub fn check(&self, inputs: &[PathBuf]) -> Result<(), Error> {
        files::check_output(&self.path, inputs)?;
        let refuse = |fault: &str| {
            Err(Error::request(
                format!("the report `{}` {fault}", self.path.display()),
                "choose another name",
            ))
        };
        let nearest = files::folder_of(&self.path).ancestors().find(|folder| folder.exists());
        if files::check_output(nearest.unwrap_or(Path::new(".")), inputs).is_err() {
            return refuse("would be in a folder that is read whole");
        }
        match self.format {
            _ if self.path.is_dir() => refuse("is a folder"),
            // Eval sets and labels are CSV too, and a plan may name any of them.
            Format::Cases if self.path.is_file() && !self.holds_cases() => {
                refuse("would replace a file that is not a list of cases")
            }
            _ => Ok(()),
        }
    }

    fn holds_cases(&self) -> bool {
        let mut line = String::new();
        let read = File::open(&self.path)
            .and_then(|file| BufReader::new(file.take(1024)).read_line(&mut line));
        read.is_ok()
            && (line.is_empty() || line.trim_end().replace('"', "") == CSV_HEADER.join(","))
    }

    /// Writes the file whole, and makes its folder if need be.
    pub fn write(&self, report: &Report, cases_in_markdown: bool) -> Result<(), Error> {
        let content = match self.format {
            Format::Html => report.html(),
            Format::Markdown => report.markdown(cases_in_markdown),
            Format::Junit => report.junit(),
            Format::Cases => report.cases_csv(),
        };
        files::create_folder(files::folder_of(&self.path))?;
        files::write_output(&self.path, content.as_bytes(), &[])
    }
}
