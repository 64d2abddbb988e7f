//! Bounds against their limits, one strip to a table's row.
//!
//! The labels and numbers stay in the table, where they wrap, page and are read aloud.

use std::ops::Range;

use laas_engine::text::percent_exact;
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{Canvas, Drawn, INK, RULE, SOFT, TOLERATED, lettering};
use crate::document::{Cell, Column, Svg, Table, Tone};

const WIDTH: u32 = 280;
const KEY_WIDTH: u32 = 300;
const HEIGHT: i32 = 26;
const MIDDLE: i32 = HEIGHT / 2;
/// The scale's ends, with room for half a label outside each.
const ENDS: (i32, i32) = (22, WIDTH as i32 - 22);
const MOST_TICKS: usize = 6;
/// A bound this many times the middle one runs off the scale, so that the rest can be read.
const OUTLIER: f64 = 4.0;
/// Among fewer rows than this, none is an outlier.
const FEWEST_TO_CLIP: usize = 6;

/// One row's marks.
#[derive(Clone, Copy)]
pub(crate) struct Bound {
    pub observed: Option<f64>,
    /// Where the bar starts, if not at the observed value.
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    pub limit: Option<f64>,
    pub tone: Tone,
}

impl Bound {
    pub const NONE: Self =
        Self { observed: None, lower: None, upper: None, limit: None, tone: Tone::Neutral };
}

/// What the marks measure.
#[derive(Clone, Copy)]
pub(crate) enum Scale {
    EscapeRate,
    Change,
    Phi,
    DaysLeft,
}

impl Scale {
    /// The axis, and the names of the dot, the bar and the limit.
    fn words(self) -> (&'static str, [&'static str; 3]) {
        match self {
            Self::EscapeRate => ("Escape rate", ["observed", "upper bound", "tolerance"]),
            Self::Change => ("Change in rate", ["observed", "interval", "margin"]),
            Self::Phi => ("Phi", ["observed", "interval", "limit"]),
            Self::DaysLeft => ("Days from now", ["now", "in force", ""]),
        }
    }

    fn label(self, value: f64) -> String {
        let label = percent_exact(value / 100.0 + 0.0);
        match self {
            Self::EscapeRate | Self::Change => percent_exact(value + 0.0),
            Self::Phi | Self::DaysLeft => label.replace('%', ""),
        }
        .replace('-', "−")
    }
}

impl Table {
    /// Adds a column of strips after the rows' names. `bounds` has one entry for each row.
    pub(crate) fn plotting(mut self, scale: Scale, bounds: impl Iterator<Item = Bound>) -> Self {
        let bounds: Vec<_> = bounds.collect();
        let axis = Axis(range(&bounds).into());
        for (row, bound) in self.rows.iter_mut().zip(&bounds) {
            let picture = Svg::draw((WIDTH, HEIGHT as u32), |canvas| axis.strip(canvas, bound));
            row.insert(1, Cell { picture: Some(picture), ..Cell::default() });
        }
        let (name, mut marks) = scale.words();
        if bounds.iter().all(|bound| bound.limit.is_none()) {
            marks[2] = "";
        }
        let ticks = Svg::draw((WIDTH, 22), |canvas| axis.ticks(canvas, scale));
        self.columns.insert(1, Column { name: name.to_owned(), numeric: false, axis: Some(ticks) });
        Self {
            key: Some(Svg::draw((KEY_WIDTH, HEIGHT as u32), |canvas| key(canvas, marks))),
            ..self
        }
    }
}

fn range(bounds: &[Bound]) -> Range<f64> {
    let mut tops: Vec<_> =
        bounds.iter().filter_map(|bound| bound.upper.or(bound.observed)).collect();
    tops.sort_by(f64::total_cmp);
    let limit = bounds.iter().filter_map(|bound| bound.limit).fold(0.0, f64::max);
    let middle = tops.get(tops.len().saturating_sub(1) / 2).map_or(0.0, |top| top.max(limit));
    let fitting = tops
        .iter()
        .filter(|&&top| top <= OUTLIER * middle || middle <= 0.0 || tops.len() < FEWEST_TO_CLIP);
    let top = fitting.fold(limit, |top, &value| top.max(value));
    let bottom = bounds.iter().filter_map(|b| b.lower.or(b.observed)).fold(0.0, f64::min);
    let room = if top > bottom { 0.06 * (top - bottom) } else { 0.01 };
    (if bottom < 0.0 { bottom - room } else { 0.0 })..top + room
}

struct Axis(RangedCoordf64);

impl Axis {
    fn x(&self, value: f64) -> i32 {
        let Range { start, end } = self.0.range();
        self.0.map(&value.clamp(start, end), ENDS)
    }

    fn ticks(&self, canvas: &Canvas, scale: Scale) -> Drawn {
        for value in self.0.key_points(MOST_TICKS) {
            let x = self.x(value);
            canvas.draw_text(&scale.label(value), &lettering(SOFT, HPos::Center), (x, 9))?;
            canvas.draw(&PathElement::new([(x, 17), (x, 22)], SOFT))?;
        }
        Ok(())
    }

    fn strip(&self, canvas: &Canvas, bound: &Bound) -> Drawn {
        canvas.draw(&PathElement::new([(ENDS.0, MIDDLE), (ENDS.1, MIDDLE)], RULE))?;
        if let Some(limit) = bound.limit {
            tolerated(canvas, ENDS.0, self.x(limit))?;
        }
        if self.0.range().start < 0.0 {
            canvas.draw(&PathElement::new([(self.x(0.0), 2), (self.x(0.0), HEIGHT - 2)], SOFT))?;
        }
        let (colour, end) = (bound.tone.colour(), self.0.range().end);
        if let Some((from, to)) = bound.lower.or(bound.observed).zip(bound.upper) {
            bar(canvas, self.x(from), self.x(to), colour, to > end)?;
        }
        let observed = bound.observed.filter(|&observed| observed <= end);
        observed.map_or(Ok(()), |observed| dot(canvas, self.x(observed), colour))
    }
}

fn tolerated(canvas: &Canvas, from: i32, limit: i32) -> Drawn {
    canvas.draw(&Rectangle::new([(from, 4), (limit, HEIGHT - 4)], TOLERATED.filled()))?;
    canvas.draw(&PathElement::new([(limit, 1), (limit, HEIGHT - 1)], INK.stroke_width(2)))
}

/// It ends in an arrow if it runs off the scale.
fn bar(canvas: &Canvas, from: i32, to: i32, colour: RGBColor, runs_off: bool) -> Drawn {
    canvas.draw(&PathElement::new([(from, MIDDLE), (to, MIDDLE)], colour.stroke_width(3)))?;
    if runs_off {
        let head = [(to, MIDDLE - 6), (to + 10, MIDDLE), (to, MIDDLE + 6)];
        return canvas.draw(&Polygon::new(head, colour));
    }
    canvas.draw(&PathElement::new([(to, MIDDLE - 5), (to, MIDDLE + 5)], colour.stroke_width(2)))
}

fn dot(canvas: &Canvas, x: i32, colour: RGBColor) -> Drawn {
    canvas.draw(&Circle::new((x, MIDDLE), 4, colour.filled()))
}

fn key(canvas: &Canvas, [observed, bound, limit]: [&str; 3]) -> Drawn {
    let style = lettering(SOFT, HPos::Left);
    dot(canvas, 5, SOFT)?;
    canvas.draw_text(observed, &style, (15, MIDDLE))?;
    bar(canvas, 86, 106, SOFT, false)?;
    canvas.draw_text(bound, &style, (113, MIDDLE))?;
    if limit.is_empty() {
        return Ok(());
    }
    tolerated(canvas, 204, 224)?;
    canvas.draw_text(limit, &style, (231, MIDDLE))
}
