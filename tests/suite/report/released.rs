//! Profiles that releases wrote open on their own. Never write the files in `tests/recorded` again.

use std::fs;
use std::path::{Path, PathBuf};

use rankfold_profile::Profile;
use rankfold_tests::{Launch, Run, Scratch, checkout, names_in, tool};
use serde_json::{Value, json};

use super::{assert_reads, table};

/// These need rank files or a second run.
const NOT_OF_A_LONE_PROFILE: [&str; 4] = ["causes", "path", "blame", "changes"];

fn released() -> Vec<PathBuf> {
    let recorded = checkout().join("tests/recorded");
    let folders = names_in(&recorded)
        .into_iter()
        .filter(|name| name.starts_with("profiles-"))
        .map(|name| recorded.join(name));
    let profiles: Vec<_> =
        folders.flat_map(|folder| names_in(&folder).into_iter().map(move |name| folder.join(name))).collect();
    assert!(profiles.len() >= 3);
    profiles
}

fn every_source() -> PathBuf {
    checkout().join("tests/recorded/profiles-0.1/every-source.json")
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The screen, the page and every table, of which this returns the screen.
fn show_everything(profile: &Path) -> String {
    let refused = tool("rankfold-report").args(["run", "--csv", "none"]).finish().exited(2).stderr;
    let tables = refused.split_once("possible values:").unwrap().1.split_once(']').unwrap().0;
    let run = Run::at(profile);
    for name in tables.split(',').map(str::trim).filter(|name| !NOT_OF_A_LONE_PROFILE.contains(name)) {
        assert!(!run.report(["--csv", name]).succeeded().stdout.is_empty(), "{name}");
        assert!(!run.report(["--table", name]).succeeded().stdout.is_empty(), "{name}");
    }
    assert!(run.report(["--html", "-"]).succeeded().stdout.ends_with("</html>"));
    run.report([]).succeeded().stdout
}

/// The JSON pointers of all fields, through the first entry of each list.
fn fields(value: &Value, pointer: &str) -> Vec<(String, String)> {
    match value {
        Value::Array(list) => {
            list.iter().take(1).flat_map(|first| fields(first, &format!("{pointer}/0"))).collect()
        }
        Value::Object(object) => (object.iter())
            .flat_map(|(name, inner)| {
                [vec![(pointer.to_owned(), name.clone())], fields(inner, &format!("{pointer}/{name}"))]
                    .concat()
            })
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn every_released_profile_gives_every_table_and_the_page() {
    for path in released() {
        show_everything(&path);
        let written = read(&path);
        let calls: u64 = table(&Run::at(&path), "functions").iter().map(|row| row.ns("calls")).sum();
        assert_eq!(calls, written["job"]["calls"], "{}", path.display());

        // A field that was renamed would be ignored, and its figure would silently become zero.
        let kept = json!(serde_json::from_value::<Profile>(written.clone()).unwrap());
        for (pointer, name) in fields(&written, "") {
            let [written, kept] = [&written, &kept].map(|json| json.pointer(&format!("{pointer}/{name}")));
            let is_nested = written.is_some_and(|value| value.is_object() || value.is_array());
            assert!(is_nested || written == kept, "{pointer}/{name}: {written:?} became {kept:?}");
        }
    }
    let screen = Run::at(every_source().with_file_name("killed.json")).report([]).succeeded().stdout;
    assert_reads(&screen, &["Deadlock: rank 0 waits for rank 1, which waits for rank 0."]);
}

#[test]
fn a_profile_opens_without_any_one_field_as_one_from_before_it_was_added() {
    for written in released().iter().map(|path| read(path)) {
        for (pointer, name) in fields(&written, "") {
            let mut older = written.clone();
            older.pointer_mut(&pointer).unwrap().as_object_mut().unwrap().remove(&name);
            assert!(serde_json::from_value::<Profile>(older).is_ok(), "{pointer}/{name}");
        }
    }
}

#[test]
fn a_profile_with_lists_and_kinds_of_a_later_release_opens() {
    let (scratch, mut later) = (Scratch::new(), read(&every_source()));
    later["comets"] = json!([{"name": "Halley"}]);
    later["notes"] = json!([{"kind": "eclipse", "text": "The sun was hidden."}]);
    later["system"][0]["measure"] = json!("lumens");
    later["waits"][0]["kind"] = json!("late_moon");
    later["call_sites"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .filter_map(|site| site["waits"].get_mut(0))
        .for_each(|wait| {
            wait["kind"] = json!("late_moon");
        });
    let path = scratch.join("later.json");
    fs::write(&path, later.to_string()).unwrap();
    assert_reads(&show_everything(&path), &["The sun was hidden.", "(other wait)"]);

    fs::write(&path, r#"{"format_version": 1}"#).unwrap();
    Run::at(path).report([]).exited(2).assert_says(&["not a Rankfold profile"]);
}
