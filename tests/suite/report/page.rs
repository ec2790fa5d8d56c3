//! The HTML page: its size, and how it behaves in a browser.

use std::fs;
use std::process::Command;

use rankfold_profile::{CallSite, RankSet};
use rankfold_synth::{Job, Pattern};
use rankfold_tests::{Launch, Run, Scratch};
use serde_json::{Value, json};

use super::outputs::{HOSTILE, edited, rename};
use super::script::chain;

fn page<const N: usize>(run: &Run, options: [&str; N]) -> String {
    let scratch = Scratch::new();
    let mut report = rankfold_tests::tool("rankfold-report");
    report.arg(&run.path).args(options).arg("--html").arg(scratch.join("page.html")).finish().succeeded();
    fs::read_to_string(scratch.join("page.html")).unwrap()
}

#[test]
fn goes_to_standard_output_or_replaces_an_earlier_page_whole() {
    let run = chain(2);
    let page = page(&run, []);
    assert_eq!(run.report(["--html", "-"]).succeeded().stdout, page);

    let place = Scratch::new();
    run.report(["--html", place.to_str().unwrap()]).succeeded().assert_says(&["report.html"]);
    let script = r#"trap "" XFSZ; (ulimit -f 1; "$@"; echo "status $?") 2>&1 | cat"#;
    let mut limited = Command::new("sh");
    limited.args(["-c", script, "sh"]).arg(rankfold_tests::binary("rankfold-report")).arg(&run.path);
    limited.arg("--html").arg(place.join("report.html")).finish().assert_says(&["cannot write", "status 2"]);
    assert_eq!(rankfold_tests::names_in(&place), ["report.html"]);
    assert_eq!(fs::read_to_string(place.join("report.html")).unwrap(), page);
}

#[test]
fn stays_under_2_mb_for_4096_ranks_and_thousands_of_long_names() {
    let scratch = Scratch::new();
    Job::new(Pattern::AllToAll, 4096, 8).write(&scratch).unwrap();
    let mut profile = Run::at(&*scratch).merged();
    rename(&mut profile, &"std::vector<T>&".repeat(200));
    let scattered: RankSet = (0..4096).step_by(2).collect();
    profile
        .call_sites
        .iter_mut()
        .flat_map(|site| &mut site.waits)
        .for_each(|wait| wait.waiters = scattered.clone());
    profile.call_sites = profile.call_sites.iter().cycle().take(1500).cloned().collect::<Vec<CallSite>>();
    profile.messages.matrix.bytes.iter_mut().flatten().for_each(|bytes| *bytes = 1 << 40);
    let path = scratch.join("large.json");
    fs::write(&path, serde_json::to_vec(&profile).unwrap()).unwrap();
    let page = page(&Run::at(path), []);
    assert!(page.len() < 2_000_000, "{} bytes", page.len());
    assert!(!page.contains("http://") && !page.contains("https://"));
}

/// Runs after the page's own script, and leaves what it saw as the whole document.
const PROBE: &str = r#"<script>
const heading = [...document.querySelectorAll('#sites th')].find(th => th.textContent === 'calls');
const calls = () => [...document.querySelectorAll('#sites tbody tr')].map(row => +row.cells[heading.cellIndex].dataset.v);
const clicks = [0, 1].map(() => (heading.querySelector('button').click(), calls()));
const canvas = document.querySelector('canvas'), box = canvas.getBoundingClientRect();
const lightness = row => canvas.getContext('2d').getImageData(0, row, canvas.width, 1).data.reduce((a, b) => a + b);
canvas.dispatchEvent(new PointerEvent('pointermove', {bubbles: true, clientX: box.left + 1, clientY: box.top + 1}));
document.documentElement.textContent = JSON.stringify({
  clicks,
  tip: document.getElementById('tip').textContent,
  waitingIsDarker: lightness(2) < lightness(0),
  images: document.images.length,
  overflows: document.documentElement.scrollWidth > innerWidth,
});
</script>"#;

#[test]
#[ignore = "needs Chromium, which `scripts/setup browser` installs"]
fn sorts_paints_and_keeps_names_as_text_in_chromium() {
    let scripted = chain(3);
    let path = scripted.scratch.join("probe.html");
    fs::write(&path, page(&edited(&scripted, |profile| rename(profile, HOSTILE)), []) + PROBE).unwrap();
    for (scheme, is_light) in [
        ("--blink-settings=preferredColorScheme=1", true),
        ("--blink-settings=preferredColorScheme=0", false),
    ] {
        let mut chromium = Command::new("chromium");
        chromium.args(["--headless", "--no-sandbox", "--disable-gpu", "--dump-dom", scheme]);
        chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND");
        chromium.arg(format!("--user-data-dir={}", scripted.scratch.join("chromium").display()));
        let dom = chromium.arg(&path).finish().succeeded().stdout;
        let seen: Value =
            serde_json::from_str(&dom[dom.find('{').unwrap()..=dom.rfind('}').unwrap()]).unwrap();
        let expected = json!({
            "clicks": [[20, 20, 3, 3], [3, 3, 20, 20]],
            "tip": "Rank 0 at 0 ns: 0% in MPI",
            "waitingIsDarker": is_light,
            "images": 0,
            "overflows": false,
        });
        assert_eq!(seen, expected);
    }
}
