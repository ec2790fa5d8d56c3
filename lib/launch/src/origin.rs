//! Which launch of `rankfold-run` a run came from, as the second line of its `run-id` says.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::job::{Job, Subject};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    launch: u64,
    made_at: SystemTime,
    pub job_key: u64,
    pub subject: Subject,
}

impl Origin {
    pub fn new(settings: &Settings, job: &Job) -> Self {
        Self { launch: settings.launch, made_at: SystemTime::now(), job_key: job.key, subject: job.subject }
    }

    pub fn to_line(self) -> String {
        serde_json::to_string(&self).unwrap_or_default()
    }

    pub fn parse(run_id_text: &str) -> Option<Self> {
        serde_json::from_str(run_id_text.lines().nth(1)?).ok()
    }

    /// Whether the run was made since this `rankfold-run` began.
    pub fn is_recent(&self, settings: &Settings) -> bool {
        /// Another host may have made it, by a clock that differs.
        const SLACK: Duration = Duration::from_secs(1);
        self.made_at + SLACK >= settings.launched_at
    }

    /// A launcher may give a later job the key of an earlier one, so the time counts too.
    pub fn is_from(&self, settings: &Settings) -> bool {
        self.launch == settings.launch && self.is_recent(settings)
    }
}
