//! Tables of point-to-point traffic.

use std::cmp::Reverse;

use rankfold_profile::text::{bytes, counted};

use crate::figures::ratio;
use crate::report::Report;
use crate::table::Table;

pub fn traffic(report: &Report) -> Table {
    let messages = &report.profile.messages;
    let all_bytes = messages.within_hosts.bytes.saturating_add(messages.between_hosts.bytes);
    let routes = [("inside hosts", messages.within_hosts), ("between hosts", messages.between_hosts)];
    Table::of("Traffic", routes.into_iter().filter(|_| messages.matched > 0))
        .text("route", |(route, _)| (*route).to_owned())
        .count("messages", |(_, traffic)| traffic.count)
        .bytes("bytes", |(_, traffic)| traffic.bytes)
        .share("share", |(_, traffic)| ratio(traffic.bytes, all_bytes))
        .caption("Point-to-point messages only. Share is of the bytes.")
}

pub fn sizes(report: &Report) -> Table {
    let messages = &report.profile.messages;
    Table::of("Message sizes", &messages.sizes)
        .bytes("from", |class| class.min_bytes)
        .bytes("to", |class| class.max_bytes)
        .count("messages", |class| class.count)
        .share("share", |class| ratio(class.count, messages.matched))
        .bytes("bytes", |class| class.bytes)
        .caption("Point-to-point messages only. Share is of the messages.")
}

pub fn pairs(report: &Report) -> Table {
    let messages = &report.profile.messages;
    let mut pairs = messages.pairs.clone();
    pairs.sort_by_key(|pair| Reverse((pair.bytes, pair.count)));
    let caption = match messages.pairs_cut {
        cut if cut.count == 0 => "Point-to-point messages only.".to_owned(),
        cut => format!(
            "Point-to-point messages only. The profile leaves out lighter pairs, with {} and {} in all.",
            counted(cut.count, "message"),
            bytes(cut.bytes)
        ),
    };
    Table::of("Messages by pair", pairs)
        .label("from", |pair| pair.from)
        .label("to", |pair| pair.to)
        .count("messages", |pair| pair.count)
        .bytes("bytes", |pair| pair.bytes)
        .caption(caption)
}
