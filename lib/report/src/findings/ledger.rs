//! The waiting that no finding has yet explained.
//!
//! The ledger starts with all the waits of the profile, one account for each kind at each call site. A detector
//! claims what it can explain, which takes that time out of the accounts, so no wait is in two findings.

use rankfold_profile::text::duration;
use rankfold_profile::{CallSite, Profile, SiteWait, WaitKind};

use crate::figures::{ratio, total};
use crate::places::{at, call_at};
use crate::wording::agreeing;

/// The waits of one kind at one call site.
pub struct Account<'a> {
    pub site: &'a CallSite,
    pub wait: &'a SiteWait,
    /// By the rank waited for.
    pub owed_ns: Vec<(u32, f64)>,
}

impl Account<'_> {
    pub fn left_ns(&self) -> f64 {
        self.owed_ns.iter().map(|(_, ns)| ns).sum()
    }

    pub fn is_message(&self) -> bool {
        matches!(self.wait.wait.kind, WaitKind::LateSender | WaitKind::LateReceiver)
    }

    /// "MPI_Recv at halo.c:12 holds rank 3 for 1.20 s (late sender)."
    fn sentence(&self) -> String {
        let SiteWait { wait, waiters } = self.wait;
        format!(
            "{} holds {} for {}{} ({}).",
            call_at(&self.site.function, &self.site.location),
            waiters.phrase(),
            duration(wait.total_ns),
            agreeing(waiters, "", " in all"),
            wait.kind.label()
        )
    }
}

pub struct Ledger<'a> {
    pub accounts: Vec<Account<'a>>,
}

/// The waits that one finding explains.
pub struct Claim {
    pub total_ns: u64,
    /// Positions in the ledger with the time taken from each, largest first.
    pub parts: Vec<(usize, u64)>,
}

impl<'a> Ledger<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let account = |site, wait: &'a SiteWait| {
            // The causes that the profile cut are taken to be like those that it kept.
            let listed_ns = total(wait.wait.causes.iter().map(|cause| cause.total_ns));
            let scale = ratio(wait.wait.total_ns, listed_ns);
            let owed = wait.wait.causes.iter().map(|cause| (cause.rank, cause.total_ns as f64 * scale));
            Account { site, wait, owed_ns: owed.collect() }
        };
        let sites = profile.call_sites.iter();
        Self {
            accounts: sites.flat_map(|site| site.waits.iter().map(move |wait| account(site, wait))).collect(),
        }
    }

    /// Takes up to `most_ns`. `weight` is the part, 0 to 1, of the wait for a rank that may be taken.
    pub fn claim(&mut self, most_ns: u64, weight: impl Fn(&Account, u32) -> f64) -> Claim {
        let wanted: Vec<Vec<f64>> = (self.accounts.iter())
            .map(|account| account.owed_ns.iter().map(|&(rank, ns)| ns * weight(account, rank)).collect())
            .collect();
        let wanted_ns: f64 = wanted.iter().flatten().sum();
        let scale = (most_ns as f64 / wanted_ns.max(1.0)).min(1.0);
        let mut parts = Vec::new();
        for (index, (account, wanted)) in self.accounts.iter_mut().zip(&wanted).enumerate() {
            account.owed_ns.iter_mut().zip(wanted).for_each(|((_, owed), ns)| *owed -= ns * scale);
            parts.push((index, (wanted.iter().sum::<f64>() * scale).round() as u64));
        }
        Claim::new((wanted_ns * scale).round() as u64, parts)
    }

    /// All that is left, without taking it.
    pub fn rest(&self) -> Claim {
        let parts: Vec<_> =
            self.accounts.iter().map(|account| account.left_ns().round() as u64).enumerate().collect();
        Claim::new(total(parts.iter().map(|(_, ns)| *ns)), parts)
    }

    pub fn largest(&self, claim: &Claim) -> Option<&Account<'a>> {
        claim.parts.first().map(|&(index, _)| &self.accounts[index])
    }

    /// "at halo.c:12", with a word on how much of the claim lies elsewhere.
    pub fn place(&self, claim: &Claim) -> Option<String> {
        let CallSite { function, location, .. } = self.largest(claim)?.site;
        let here = claim.parts.iter().filter(|(index, _)| self.accounts[*index].site.location == *location);
        let at =
            location.line.map_or_else(|| format!("in {}", call_at(function, location)), |_| at(location));
        Some(match ratio(total(here.map(|(_, ns)| *ns)), claim.total_ns) {
            0.9.. => at,
            _ => format!("{at} and elsewhere"),
        })
    }

    /// A sentence on each of the claim's largest parts.
    pub fn evidence(&self, claim: &Claim) -> Vec<String> {
        let large = claim.parts.iter().take(2).filter(|(_, ns)| *ns >= claim.total_ns / 10);
        large.map(|&(index, _)| self.accounts[index].sentence()).collect()
    }
}

impl Claim {
    fn new(total_ns: u64, mut parts: Vec<(usize, u64)>) -> Self {
        parts.retain(|(_, ns)| *ns > 0);
        parts.sort_by_key(|(_, ns)| std::cmp::Reverse(*ns));
        Self { total_ns, parts }
    }
}
