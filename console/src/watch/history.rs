//! The last hour of each source's and consumer's figures.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};

use chrono::TimeDelta;
use hookonce_schemas::time::Time;

use crate::admin::Status;

const KEPT: TimeDelta = TimeDelta::hours(1);

#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub at: Time,
    /// Records that a source has received, or a consumer has read, since the log began.
    pub total: i64,
    pub lag: i64,
}

/// By whether it is of a consumer, and the name.
#[derive(Default)]
pub struct History(Mutex<HashMap<(bool, String), VecDeque<Point>>>);

impl History {
    pub fn add(&self, status: &Status, at: Time) {
        let sources =
            status.sources.iter().map(|it| ((false, it.name.clone()), Point { at, total: it.received, lag: 0 }));
        let consumers = status.consumers.iter();
        let consumers =
            consumers.filter_map(|it| Some(((true, it.name.clone()), Point { at, total: it.read, lag: it.lag? })));
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for (key, point) in sources.chain(consumers) {
            let points = all.entry(key).or_default();
            points.push_back(point);
            points.drain(..points.partition_point(|it| at - it.at > KEPT));
        }
    }

    pub fn of_source(&self, name: &str) -> Vec<Point> {
        self.points(false, name)
    }

    pub fn of_consumer(&self, name: &str) -> Vec<Point> {
        self.points(true, name)
    }

    fn points(&self, is_consumer: bool, name: &str) -> Vec<Point> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(&(is_consumer, name.to_owned())).into_iter().flatten().copied().collect()
    }
}
