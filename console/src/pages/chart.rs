//! A small chart over time, as SVG.

use chrono::TimeDelta;
use hookonce_schemas::names::grouped;
use hookonce_schemas::time::Time;
use maud::{Markup, html};

use crate::watch::Point;

const WIDTH: f64 = 240.0;
const HEIGHT: f64 = 40.0;
const POINTS_MAX: usize = 60;

/// Records a second, between points.
pub fn rate(name: &str, points: &[Point]) -> Markup {
    let thinned: Vec<_> = points.iter().rev().step_by(points.len().div_ceil(POINTS_MAX).max(1)).rev().collect();
    let between = |pair: &[&Point]| {
        (pair[1].total - pair[0].total).max(0) as f64 / (pair[1].at - pair[0].at).as_seconds_f64().max(0.001)
    };
    draw(name, "/s", &Vec::from_iter(thinned.windows(2).map(|pair| (pair[1].at, between(pair)))))
}

/// The highest of each stretch, so that no peak is lost.
pub fn lag(points: &[Point], now: Option<(Time, i64)>) -> Markup {
    let stretches = points.chunks(points.len().div_ceil(POINTS_MAX).max(1));
    let peaks = stretches.filter_map(|stretch| stretch.iter().max_by_key(|it| it.lag)).map(|it| (it.at, it.lag));
    draw("Lag", "", &Vec::from_iter(peaks.chain(now).map(|(at, lag)| (at, lag as f64))))
}

fn figure(value: f64) -> String {
    if value < 10.0 && value.fract() != 0.0 { format!("{value:.1}") } else { grouped(value.round() as i64) }
}

fn draw(name: &str, unit: &str, values: &[(Time, f64)]) -> Markup {
    let (Some((start, _)), Some((end, last))) = (values.first(), values.last()) else {
        return html! { figure.chart { figcaption { (name) b { "–" } } svg {} small { "no figures yet" } } };
    };
    let (peak, seconds) = (values.iter().map(|it| it.1).fold(0.0, f64::max), (*end - *start).as_seconds_f64().max(1.0));
    let place = |(at, value): &(Time, f64)| {
        format!(
            "{:.1},{:.1} ",
            (*at - *start).as_seconds_f64() / seconds * WIDTH,
            HEIGHT - 1.0 - value / peak.max(1.0) * (HEIGHT - 3.0)
        )
    };
    let mut line: String = values.iter().map(place).collect();
    // One figure is a level, and no fall to zero.
    if values.len() == 1 {
        line += &place(&(*start + TimeDelta::seconds(1), *last));
    }
    let about = format!("peak {}{unit} in the last {} min", figure(peak), (seconds / 60.0).ceil());
    html! {
        figure.chart {
            figcaption { (name) b { (figure(*last)) (unit) } }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(about) {
                polygon points={ "0," (HEIGHT) " " (line) (WIDTH) "," (HEIGHT) } {}
                polyline points=(line) {}
            }
            small { (about) }
        }
    }
}
