//! The repair alone, on clocks and traffic that the generator of runs does not make.

use std::f64::consts::TAU;

use super::evidence::{Flight, Hulls};
use super::repair::Corrections;

const HOUR_NS: f64 = 3.6e12;
const LATENCY_NS: f64 = 1500.0;

/// Messages at random times, between the hosts that `ends` picks, stamped by clocks that `error` puts out.
fn traffic(
    count: usize,
    span_ns: f64,
    ends: impl Fn(&mut fastrand::Rng) -> (usize, usize),
    error: impl Fn(usize, f64) -> f64,
) -> Vec<(usize, usize, Flight)> {
    let mut random = fastrand::Rng::with_seed(4);
    let message = |_| {
        let ((from, to), sent) = (ends(&mut random), random.f64() * span_ns);
        let received = sent + LATENCY_NS * (1.0 + 50.0 * random.f64().powi(3));
        let [sent_ns, received_ns] =
            [(from, sent), (to, received)].map(|(host, ns)| (ns + error(host, ns)) as i64);
        (from, to, Flight { sent_ns, took_ns: received_ns - sent_ns })
    };
    (0..count).map(message).collect()
}

fn hulls(messages: &[(usize, usize, Flight)], span_ns: f64) -> Hulls {
    let mut hulls = Hulls::over(span_ns as u64);
    for &(from, to, flight) in messages {
        hulls.add(from as u32, to as u32, flight.sent_ns.max(0) as u64, flight);
    }
    hulls
}

/// Repairs the clocks, checks every message, and returns the worst error left and the worst one claimed.
fn repair(
    hosts: usize,
    span_ns: f64,
    ends: impl Fn(&mut fastrand::Rng) -> (usize, usize),
    error: impl Fn(usize, f64) -> f64,
) -> (u64, Option<u64>) {
    let messages = traffic(hosts * 10_000, span_ns, ends, &error);
    let hulls = hulls(&messages, span_ns);
    assert!(hulls.has_violation);
    let links = hulls.into_links();
    let reading = |host, ns: f64| (ns + error(host, ns)) as i64;
    let spans: Vec<_> = (0..hosts).map(|host| reading(host, 0.0)..reading(host, span_ns)).collect();
    let syncs: Vec<_> = (0..hosts).map(|host| u8::from(reading(host, 0.0) == 0)).collect();
    let found = Corrections::find(&links, &spans, &syncs);
    let corrected = |host: usize, ns: i64| {
        let ns = ns + found.offsets_ns[host];
        ns + found.curves[host].at(ns)
    };
    let is_backward = |(from, to, flight): &&(usize, usize, Flight)| {
        corrected(*to, flight.sent_ns + flight.took_ns) < corrected(*from, flight.sent_ns)
    };
    assert_eq!(messages.iter().filter(is_backward).count(), 0);
    let times = || (0..=100).map(|percent| span_ns * f64::from(percent) / 100.0);
    let left = (0..hosts).flat_map(|host| times().map(move |ns| (host, ns)));
    let left = left.map(|(host, ns)| corrected(host, reading(host, ns)).abs_diff(ns as i64)).max().unwrap();
    (left, found.errors(&links).into_iter().try_fold(0, |worst, error| Some(error?.max(worst))))
}

fn ring(hosts: usize) -> impl Fn(&mut fastrand::Rng) -> (usize, usize) {
    move |random| {
        let from = random.usize(..hosts);
        (from, (from + if random.bool() { 1 } else { hosts - 1 }) % hosts)
    }
}

/// From -1 to 1, and zero for the reference.
fn spread(host: usize) -> f64 {
    (host as f64 * 2.4).sin()
}

#[test]
fn an_hour_of_drift_around_a_long_ring_is_undone() {
    let (left, claimed) = repair(40, HOUR_NS, ring(40), |host, ns| spread(host) * (3e9 + 1e-4 * ns));
    assert!(left < 5_000 && (left..200_000).contains(&claimed.unwrap()), "{left} {claimed:?}");
}

#[test]
fn clocks_whose_rates_wander_are_followed() {
    // The rates swing by about one part in a million, three times an hour.
    let wander = |host: usize, ns: f64| 2e5 * (TAU * 3.0 * ns / HOUR_NS + host as f64).sin();
    let error = |host, ns| spread(host) * (3e-5 * ns + wander(host, ns));
    let (left, claimed) = repair(6, HOUR_NS, ring(6), error);
    assert!(left < 20_000 && left <= claimed.unwrap(), "{left} {claimed:?}");
}

#[test]
fn messages_that_go_one_way_are_put_in_order_but_bound_nothing() {
    let down_the_line = |random: &mut fastrand::Rng| {
        let from = random.usize(..3);
        (from, from + 1)
    };
    assert_eq!(repair(4, 1e9, down_the_line, |host, ns| spread(host) * (1e7 + 1e-4 * ns)).1, None);
}

#[test]
fn a_ring_that_turns_one_way_is_repaired() {
    let onward = |random: &mut fastrand::Rng| {
        let from = random.usize(..5);
        (from, (from + 1) % 5)
    };
    for span_ns in [1e8, 1e10, HOUR_NS] {
        let (left, claimed) = repair(5, span_ns, onward, |host, ns| spread(host) * (1e6 + 1e-4 * ns));
        assert!(left < 20_000 && left <= claimed.unwrap(), "{left} {claimed:?}");
    }
}

#[test]
fn a_host_that_is_always_late_stays_so() {
    // Host 1 takes its messages 1 ms after they came. Its clock was right at the start, and gains.
    let mut messages = traffic(20_000, 1e10, ring(2), |host, ns| host as f64 * 5e-5 * ns);
    messages.iter_mut().filter(|message| message.1 == 1).for_each(|message| message.2.took_ns += 1_000_000);
    let spans = [0..10_000_000_000, 0..10_000_500_000];
    let found = Corrections::find(&hulls(&messages, 1e10).into_links(), &spans, &[2, 1]);
    for (ns, gained_ns) in [(0, 0), (10_000_000_000, 500_000)] {
        assert!(
            (found.offsets_ns[1] + found.curves[1].at(ns) + gained_ns).abs() < 3000,
            "{:?}",
            found.curves
        );
    }
}

#[test]
fn hulls_do_not_depend_on_who_saw_which_message() {
    let any_two = |random: &mut fastrand::Rng| (random.usize(..20), random.usize(20..40));
    let messages = traffic(150_000, HOUR_NS, any_two, |host, ns| spread(host) * 1e-4 * ns);
    let flights = |hulls: Hulls| hulls.into_links().into_iter().map(|link| link.flights).collect::<Vec<_>>();
    let mut parts = messages.rchunks(70_000).map(|part| hulls(part, HOUR_NS));
    let mut joined = parts.next_back().unwrap();
    parts.for_each(|part| joined.absorb(part));
    assert!(flights(joined) == flights(hulls(&messages, HOUR_NS)));
}
