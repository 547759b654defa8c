//! When a task is due. It is told the time, and does nothing.

use std::collections::VecDeque;

use acpd_rpc::{Code, Fault, Result};
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// How late a slot of a recurring task may still run. After that it is only recorded as missed.
const GRACE: SignedDuration = SignedDuration::from_mins(5);

pub enum Schedule {
    Cron(Box<Cron>, TimeZone),
    Once(Timestamp),
}

#[derive(Debug, Default, PartialEq)]
pub struct Due {
    /// The newest of them, oldest first.
    pub missed: VecDeque<Timestamp>,
    pub run: Option<Timestamp>,
}

pub fn time_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|_| {
        Fault::new(Code::InvalidTimezone, format!("{name:?} is not a time zone such as Europe/Paris or UTC"))
    })
}

impl Schedule {
    pub fn cron(pattern: &str, zone: TimeZone) -> Result<Self> {
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .build();
        let refuse = |error| {
            Fault::new(Code::InvalidCron, format!("cron takes five fields, as in \"0 9 * * 1-5\": {error}"))
        };
        Ok(Self::Cron(Box::new(parser.parse(pattern).map_err(refuse)?), zone))
    }

    /// The first slot after an instant. A fixed time runs once on the day that the clocks change.
    pub fn next(&self, after: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Once(at) => Some(*at).filter(|at| *at > after),
            Self::Cron(cron, zone) => {
                let whole_second = Timestamp::from_second(after.as_second()).ok()?;
                let slots = cron.iter_after(whole_second.to_zoned_datetime(zone.clone()));
                slots.take(2).map(|slot| slot.timestamp()).find(|slot| *slot > after)
            }
        }
    }

    /// The slots after `handled`, up to `now`. A task that runs only once runs however late it is.
    pub fn due(&self, handled: Timestamp, now: Timestamp, is_recurring: bool, most_missed: usize) -> Due {
        let mut due = Due::default();
        for slot in
            std::iter::successors(self.next(handled), |slot| self.next(*slot)).take_while(|slot| *slot <= now)
        {
            if !is_recurring {
                return Due { run: Some(slot), ..due };
            }
            due.missed.push_back(slot);
            due.missed.drain(..due.missed.len().saturating_sub(most_missed));
        }
        due.run = due.missed.pop_back_if(|slot| now.duration_since(*slot) <= GRACE);
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn in_new_york(pattern: &str) -> Schedule {
        Schedule::cron(pattern, time_zone("America/New_York").unwrap()).unwrap()
    }

    /// The slots that run if the scheduler looks every minute, remembering only the last that it handled.
    fn runs(schedule: &Schedule, from: &str, minutes: i64) -> Vec<String> {
        let (mut handled, mut runs) = (at(from), Vec::new());
        for now in (1..=minutes).map(|minute| at(from) + SignedDuration::from_mins(minute)) {
            let due = schedule.due(handled, now, true, 100);
            assert!(due.missed.is_empty());
            handled = due.run.inspect(|slot| runs.push(slot.to_string())).unwrap_or(handled);
        }
        runs
    }

    #[test]
    fn an_hour_that_happens_twice_runs_once() {
        let schedule = in_new_york("30 1 * * *");
        let expected = ["2027-11-06T05:30:00Z", "2027-11-07T05:30:00Z", "2027-11-08T06:30:00Z"];
        assert_eq!(runs(&schedule, "2027-11-06T00:00:00Z", 3 * 24 * 60), expected);
        for between in ["2027-11-07T05:45:00Z", "2027-11-07T06:15:00Z"] {
            assert_eq!(schedule.next(at(between)), Some(at(expected[2])));
        }
    }

    #[test]
    fn an_hour_that_is_skipped_runs_just_after_the_gap() {
        let expected = ["2027-03-13T07:30:00Z", "2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"];
        assert_eq!(runs(&in_new_york("30 2 * * *"), "2027-03-13T00:00:00Z", 3 * 24 * 60), expected);
    }

    #[test]
    fn an_interval_keeps_its_pace_through_a_change_of_the_clocks() {
        for day in ["2027-11-07T03:00:00Z", "2027-03-14T03:00:00Z"] {
            assert_eq!(runs(&in_new_york("*/15 * * * *"), day, 6 * 60).len(), 24);
        }
    }

    #[test]
    fn only_the_last_slot_runs_and_only_if_it_is_recent() {
        let (schedule, handled) = (in_new_york("0 * * * *"), at("2027-06-01T00:00:00Z"));
        let due = schedule.due(handled, at("2027-06-01T05:30:00Z"), true, 100);
        assert_eq!((due.missed.len(), due.run), (5, None));
        let due = schedule.due(handled, at("2027-06-01T06:04:00Z"), true, 100);
        assert_eq!((due.missed.len(), due.run), (5, Some(at("2027-06-01T06:00:00Z"))));
        let due = schedule.due(handled, at("2027-06-01T05:30:00Z"), false, 100);
        assert_eq!((due.missed.len(), due.run), (0, Some(at("2027-06-01T01:00:00Z"))));
    }

    #[test]
    fn a_clock_that_is_set_back_repeats_no_slot() {
        let due =
            in_new_york("* * * * *").due(at("2027-06-01T12:00:00Z"), at("2027-06-01T11:00:00Z"), true, 100);
        assert_eq!(due, Due::default());
    }
}
