//! A stretch of time, turned into a scan of the log. It refuses to pass a part off as the whole.

use anyhow::{Result, bail};
use chrono::{NaiveDate, NaiveTime};
use hookonce_broker::{Extent, Scan, Stretch};
use hookonce_schemas::config::Span;
use hookonce_schemas::time::{self, Time};

use super::{Admin, WrongCall};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Since {
    /// Whatever the log still holds.
    Start,
    Time(Time),
}

impl Since {
    pub fn time(self) -> Option<Time> {
        if let Self::Time(at) = self { Some(at) } else { None }
    }
}

impl std::str::FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("start") {
            return Ok(Self::Start);
        }
        let age = || Span::try_from(text.to_owned()).ok().map(|age| time::now() - age.0);
        let day = || text.parse::<NaiveDate>().ok().map(|day| day.and_time(NaiveTime::MIN).and_utc());
        // "24" is a forgotten unit, and "20260131" a date, sooner than a moment in 1970.
        let instant = || time::parse(text).filter(|at| text.contains(':') || at.timestamp() >= 1_000_000_000);
        let wrong =
            "write an age (24h), a day in UTC (2026-01-31), a time with a zone (2026-01-31T09:00:00Z), or start";
        age().or_else(day).or_else(instant).map(Self::Time).ok_or(wrong)
    }
}

/// By the time of receipt.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub since: Since,
    pub until: Option<Time>,
}

impl Admin {
    pub async fn scan(&self, sources: &[String], window: Window) -> Result<Scan> {
        let (log, since) = (self.log(), window.since.time());
        if since.is_some_and(|since| since > window.until.unwrap_or_else(time::now)) {
            return Err(WrongCall("--since lies after --until, or in the future".to_owned()).into());
        }
        let mut all = Vec::new();
        for source in sources {
            let settings = self.source(source)?;
            let extents = log.extents(std::slice::from_ref(source)).await?;
            let stretches = log.stretches(&extents, since, window.until).await?;
            let nothing_earlier =
                extents.iter().zip(&stretches).all(|(extent, stretch)| stretch.start <= extent.oldest);
            // A young log that has deleted nothing does hold all of the last day.
            let has_deleted = extents.iter().any(|extent| extent.oldest > 0);
            if let Some(since) =
                since.filter(|since| nothing_earlier && (has_deleted || *since < time::now() - settings.retention.0))
            {
                let oldest = self.oldest_receipt(&extents).await?;
                if oldest.is_none_or(|oldest| since < oldest) {
                    let reach =
                        oldest.map_or("is empty".to_owned(), |oldest| format!("goes back to {}", time::format(oldest)));
                    bail!(
                        "{} is older than the log of {source}, which {reach}; use --since start for all that it holds",
                        time::format(since)
                    );
                }
            }
            all.extend(stretches);
        }
        Ok(log.scan(all)?)
    }

    async fn oldest_receipt(&self, extents: &[Extent]) -> Result<Option<Time>> {
        let first =
            |it: &Extent| Stretch { partition: it.partition.clone(), start: it.oldest, end: it.end.min(it.oldest + 1) };
        let (mut scan, mut times) = (self.log().scan(extents.iter().map(first).collect())?, Vec::new());
        while let Some(deliveries) = scan.next().await? {
            times.extend(deliveries.iter().map(|it| it.event.envelope.received_at));
        }
        Ok(times.into_iter().min())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_moment_as_people_write_it_and_guesses_nothing() {
        let midnight = Since::Time(time::parse("2026-01-31T00:00:00Z").unwrap());
        for text in ["2026-01-31", " 2026-01-31T01:00:00+01:00 ", "1769817600"] {
            assert_eq!(text.parse(), Ok(midnight), "{text}");
        }
        assert_eq!("Start".parse(), Ok(Since::Start));
        for text in ["24", "20260131", "01/02/2026", "2026-01-31 09:00", "yesterday"] {
            assert!(text.parse::<Since>().is_err(), "{text}");
        }
    }
}
