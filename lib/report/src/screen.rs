//! The default screen: the answer first, then the tables.

use std::io::{self, Write};

use anstyle::Style;

use crate::figures::percent;
use crate::finding::Finding;
use crate::overview::{Efficiency, Verdict};
use crate::report::Report;
use crate::terminal::{ALARM, FAINT, GOOD, PLAIN, STRONG, WARNING, paragraph};
use crate::wording::capitalised;
use crate::{stall, tables};

/// Past these, a pointer to the rest stands in for it.
const MOST_CAVEATS: usize = 6;
const MOST_GROUPS: usize = 12;

impl Report<'_> {
    pub fn write_screen(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_heading(out)?;
        if self.has_unfinished_ranks() {
            self.write_stall(out)?;
        }
        write_findings(out, STRONG, &self.findings)?;
        if let Some(verdict) = self.verdict() {
            writeln!(out)?;
            match verdict {
                Verdict::Healthy(text) => paragraph(out, GOOD, "", &text)?,
                Verdict::Undecided(text) => paragraph(out, STRONG, "", &text)?,
            }
        }
        if self.critical.is_some() {
            writeln!(out)?;
            paragraph(out, STRONG, "", &tables::critical::summary(self).join(" "))?;
        }
        let is_wanted = |name| tables::OF_CRITICAL_PATH.contains(&name) == self.critical.is_some();
        for entry in tables::ALL.iter().filter(|entry| entry.screen_rows > 0 && is_wanted(entry.name)) {
            let table = (entry.build)(self);
            if table.rows() > 0 {
                writeln!(out)?;
                table.write_text(out, entry.screen_rows, &format!(": --table {}", entry.name))?;
            }
        }
        self.write_caveats(out)?;
        writeln!(out)?;
        paragraph(
            out,
            FAINT,
            "More: ",
            "--critical-path, --html FILE, --open, --diff OTHER, --table NAME, --help",
        )
    }

    fn write_heading(&self, out: &mut dyn Write) -> io::Result<()> {
        paragraph(out, STRONG, "", &format!("{}: {}", self.program(), self.extent()))?;
        if let Some(state) = self.state() {
            paragraph(out, WARNING, "", &state)?;
        } else if !self.profile.job.complete {
            paragraph(out, WARNING, "", "Part of the record is missing: see the notes below.")?;
        }
        for split in [self.time_split(), self.gpu_split()]
            .into_iter()
            .flatten()
            .filter(|_| !stall::fills_the_run(self))
        {
            paragraph(out, PLAIN, "", &split)?;
        }
        for efficiencies in [self.efficiencies(), self.hybrid_efficiencies()] {
            let shown =
                |efficiency: &Efficiency| format!("{} {}", efficiency.name, percent(efficiency.value));
            let mut rest = &efficiencies[..];
            // Each efficiency is the product of the next two, and the second of those may be split in turn.
            while let [product, first, second, ..] = rest {
                let equation = format!("{} = {} × {}", shown(product), shown(first), shown(second));
                paragraph(out, PLAIN, "", &capitalised(&equation))?;
                rest = &rest[2..];
            }
        }
        Ok(())
    }

    fn write_stall(&self, out: &mut dyn Write) -> io::Result<()> {
        write_findings(out, ALARM, &self.stalls)?;
        writeln!(out)?;
        paragraph(out, STRONG, "", stall::title(self))?;
        let groups = stall::groups(self.profile);
        for group in groups.iter().take(MOST_GROUPS) {
            paragraph(out, PLAIN, "  ", &group.sentence())?;
        }
        if groups.len() > MOST_GROUPS {
            paragraph(out, FAINT, "  ", &format!("and {} more: --table where", groups.len() - MOST_GROUPS))?;
        }
        Ok(())
    }

    fn write_caveats(&self, out: &mut dyn Write) -> io::Result<()> {
        let caveats = self.caveats();
        if !caveats.is_empty() {
            writeln!(out)?;
        }
        for caveat in caveats.iter().take(MOST_CAVEATS) {
            paragraph(out, WARNING, "Note: ", caveat)?;
        }
        if caveats.len() > MOST_CAVEATS {
            paragraph(out, FAINT, "", &format!("and {} more: --csv notes", caveats.len() - MOST_CAVEATS))?;
        }
        Ok(())
    }
}

fn write_findings(out: &mut dyn Write, style: Style, findings: &[Finding]) -> io::Result<()> {
    for (number, finding) in (1..).zip(findings) {
        writeln!(out)?;
        paragraph(out, style, &format!("{number}. "), &finding.headline)?;
        finding.evidence.iter().try_for_each(|sentence| paragraph(out, PLAIN, "   - ", sentence))?;
        paragraph(out, PLAIN, "   Next: ", &finding.next_step)?;
    }
    Ok(())
}
