//! A small sink: prints the largest message of a run, and the line that received it.
//!
//! `cargo run -p rankfold-fold --example largest_message RUN`

use rankfold_fold::{Alone, Event, RankDefinitions, Share, Sink, SiteId, Team, TimelineOptions, fold};
use rankfold_rank_file::Run;

/// The bytes, the receiving rank, and that rank's number for the call site.
#[derive(Default)]
struct Largest(Option<(u64, u32, SiteId)>);

impl Sink for Largest {
    fn event(&mut self, rank: &RankDefinitions, event: Event<'_>) {
        if let Event::Message(message) = event
            && let Some(call) = message.completed
        {
            self.0 = self.0.max(Some((message.bytes, rank.number, call.origin.site)));
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let run = Run::discover(&[std::env::args().nth(1).ok_or("give the directory of a run")?])?;
    let (mut largest, options) = (Largest::default(), TimelineOptions::without_tracks(0..u64::MAX));
    let share = Share::of(&run, 0, 1);
    let folded = Team::run(&mut Alone, |team| fold(team, share, &options, Some(&mut largest), &|_, _| ()))?;

    let (bytes, rank, site) = largest.0.ok_or("the run has no message")?;
    let definitions = &folded.definitions;
    println!(
        "rank {rank} received {bytes} bytes at {}",
        definitions.location(&definitions.rank(rank)[site]).short()
    );
    Ok(())
}
