//! Text and CSV: width, colour, users' text, and bad input.

use std::fs;

use rankfold_profile::{Location, Profile};
use rankfold_tests::{Launch, Run, tool};
use serde_json::Value;

use super::script::{Scripted, chain};
use super::{rows, table};

pub const HOSTILE: &str = "=1+1\u{1b}[2J\"</script><img src=x onerror=alert(1)>,\n名前";

/// The profile of `run`, changed by `edit`, as a lone file.
pub fn edited(run: &Scripted, edit: impl FnOnce(&mut Profile)) -> Run {
    let mut profile = run.merged();
    edit(&mut profile);
    let path = run.scratch.join("edited.json");
    fs::write(&path, serde_json::to_vec(&profile).unwrap()).unwrap();
    Run::at(path)
}

/// Gives everything that a user can name an awkward name.
pub fn rename(profile: &mut Profile, name: &str) {
    profile.job.program = name.into();
    let location = Location { caller: name.into(), file: Some(name.replace('/', "")), line: Some(212) };
    profile.call_sites.iter_mut().for_each(|site| site.location = location.clone());
    profile.computation.iter_mut().for_each(|stretch| stretch.after.location = location.clone());
    profile.communicators.iter_mut().for_each(|comm| comm.name = name.into());
    profile.hosts.iter_mut().for_each(|host| host.name = name.into());
    profile.ranks.iter_mut().for_each(|rank| rank.host = name.into());
}

/// The tables that `--help` lists, less those that need more than a profile.
fn table_names() -> Vec<String> {
    let help = tool("rankfold-report").arg("--help").finish().succeeded().stdout;
    let of_tables = help.lines().take_while(|line| !line.contains("--csv <TABLE>"));
    let listed = of_tables.filter(|line| !line.contains("(with --") && !line.contains("(reads "));
    let names: Vec<String> =
        listed.filter_map(|line| Some(line.trim().strip_prefix("- ")?.split_once(':')?.0.into())).collect();
    assert!(names.len() > 10, "{help}");
    names
}

#[test]
fn every_screen_is_plain_and_fits_100_columns_whatever_the_names() {
    let scripted = chain(3);
    let run = edited(&scripted, |profile| rename(profile, &HOSTILE.repeat(9)));
    let tables = table_names().into_iter().map(|name| run.report(["--table", &name]));
    for screen in tables.chain([run.report([])]).map(|finished| finished.succeeded().stdout) {
        let width = |line: &str| line.chars().count() + line.matches(['名', '前']).count();
        assert!(
            screen.lines().all(|line| width(line) <= 100 && !line.contains(char::is_control)),
            "{screen}"
        );
    }
}

#[test]
fn the_default_report_is_one_screen() {
    let screen = chain(3).report([]).succeeded().stdout;
    assert!(screen.lines().count() <= 40, "{screen}");
}

#[test]
fn colour_follows_the_terminal_and_no_color() {
    let run = chain(3);
    let on_terminal = |no_color: &str| {
        let mut script = std::process::Command::new("script");
        script
            .args(["-qec", r#""$REPORT" "$RUN""#, "/dev/null"])
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color);
        script
            .env("REPORT", rankfold_tests::binary("rankfold-report"))
            .env("RUN", &run.path)
            .env("SHELL", "/bin/sh");
        script.finish().succeeded().stdout
    };
    assert!(on_terminal("").contains("\u{1b}[1m1. "));
    assert!(!on_terminal("1").contains("\u{1b}[1m"));
}

#[test]
fn csv_holds_no_formula_and_matches_the_profile() {
    let scripted = chain(3);
    let run = edited(&scripted, |profile| rename(profile, HOSTILE));
    for name in table_names() {
        assert!(
            table(&run, &name).iter().all(|row| row.0.values().all(|cell| !cell.starts_with('='))),
            "{name}"
        );
    }
    let functions = rows(&run.report(["--csv", "Functions"]).succeeded().stdout);
    for function in scripted.profile().functions {
        let row = functions.iter().find(|row| row.text("function") == function.name).unwrap();
        assert_eq!([row.ns("calls"), row.ns("total_ns")], [function.calls, function.time_ns.total]);
    }
}

fn numbers(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Number(_) => vec![value],
        Value::Array(items) => items.iter_mut().flat_map(numbers).collect(),
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(name, _)| !matches!(name.as_str(), "format_version" | "mpi_percent"))
            .flat_map(|(_, field)| numbers(field))
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn a_profile_with_wrong_figures_never_crashes_the_report() {
    let run = chain(3);
    let profile = serde_json::to_value(run.merged()).unwrap();
    let (path, page) = (run.scratch.join("wrong.json"), run.scratch.join("page.html"));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let mut wrong = profile.clone();
        for number in numbers(&mut wrong) {
            let largest =
                if number.as_u64().is_some_and(|number| number > 1000) { u64::MAX } else { u32::MAX.into() };
            if random.u8(..8) == 0 {
                *number = [0, 1, largest][random.usize(..3)].into();
            }
        }
        fs::write(&path, wrong.to_string()).unwrap();
        let mut report = tool("rankfold-report");
        report.arg(&path).arg("--diff").arg(&run.path).arg("--html").arg(&page).finish().succeeded();
    }
}

#[test]
fn bad_input_gets_a_message_and_overwrites_nothing() {
    let run = chain(2);
    Run::at(&*run.scratch).report([]).exited(2).assert_says(&["rankfold:"]);
    run.report(["--csv", "nothing"]).exited(2).assert_says(&["functions"]);
    run.report(["--csv", "changes"]).exited(2).assert_says(&["--diff OTHER"]);
    let profile = run.merged();
    run.report(["--html", run.path.join("profile.json").to_str().unwrap()])
        .exited(2)
        .assert_says(&["another name"]);
    assert_eq!(run.profile(), profile);
}
