//! Pictures with two axes.

use laas_engine::text::{count, percent, percent_exact};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{ACCENT, Canvas, INK, RULE, SOFT, TOLERATED, lettering};
use crate::document::{Svg, Tone};

const WIDTH: u32 = 380;
/// Where a point's label may go, in pixels from it, best first.
const NEARBY: [(i32, i32); 10] = [
    (17, 0),
    (-17, 0),
    (0, -17),
    (0, 17),
    (-22, -17),
    (22, -17),
    (-22, 17),
    (22, 17),
    (-34, 0),
    (34, 0),
];

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// An axis from zero: its title, its far end, and how to write a value.
struct Axis(&'static str, f64, fn(f64) -> String);

fn axes<'a, 'b>(
    canvas: &'a Canvas<'b>,
    top_margin: u32,
    [x, y]: [Axis; 2],
) -> Result<Chart<'a, 'b>, DrawingAreaErrorKind<std::io::Error>> {
    let mut chart = ChartBuilder::on(canvas)
        .margin_top(top_margin)
        .margin_left(4)
        .margin_right(24)
        .x_label_area_size(44)
        .y_label_area_size(62)
        .build_cartesian_2d(0.0..x.1, 0.0..y.1)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(RULE.mix(0.6))
        .axis_style(SOFT)
        .label_style(lettering(SOFT, HPos::Center))
        .axis_desc_style(lettering(INK, HPos::Center))
        .x_labels(6)
        .y_labels(6)
        .x_label_formatter(&|value| x.2(*value))
        .y_label_formatter(&|value| y.2(*value))
        .x_desc(x.0)
        .y_desc(y.0)
        .draw()?;
    Ok(chart)
}

/// One verifier among several.
pub(crate) struct Candidate {
    pub false_blocks: f64,
    pub escapes: f64,
    /// Its rank, if it is to be picked out.
    pub label: Option<usize>,
}

/// Escapes against false blocks, with the tolerance as a band.
pub(crate) fn trade_off(candidates: &[Candidate], tolerance: f64) -> Svg {
    let most = |value: fn(&Candidate) -> f64, least| {
        1.08 * candidates.iter().map(value).fold(least, f64::max)
    };
    let (right, top) = (most(|c| c.false_blocks, 0.01), most(|c| c.escapes, tolerance.max(1e-4)));
    Svg::draw((WIDTH, 310), |canvas| {
        let x = Axis("Correct actions blocked", right, percent_exact);
        let chart = axes(canvas, 16, [x, Axis("Escape rate", top, percent_exact)])?;
        let area = chart.plotting_area();
        area.draw(&Rectangle::new([(0.0, 0.0), (right, tolerance)], TOLERATED.mix(0.8).filled()))?;
        area.draw(&PathElement::new([(0.0, tolerance), (right, tolerance)], INK))?;
        let at = |candidate: &Candidate| (candidate.false_blocks, candidate.escapes);
        for candidate in candidates.iter().filter(|candidate| candidate.label.is_none()) {
            area.draw(&Circle::new(at(candidate), 3, SOFT))?;
        }
        let pixel = |candidate: &Candidate| chart.backend_coord(&at(candidate));
        let (points, mut labels): (Vec<_>, Vec<_>) =
            (candidates.iter().map(pixel).collect(), Vec::new());
        let (across, down) = area.get_pixel_range();
        for (point, label) in candidates.iter().filter_map(|c| Some((pixel(c), c.label?))) {
            canvas.draw(&Circle::new(point, 4, ACCENT.filled()))?;
            let near = |(x, y): (i32, i32), others: &[(i32, i32)], reach: i32| {
                others
                    .iter()
                    .filter(|other| (other.0 - x).abs().max((other.1 - y).abs()) < reach)
                    .count()
            };
            let places = NEARBY.iter().map(|(right, below)| (point.0 + right, point.1 + below));
            let inside =
                places.filter(|(x, y)| across.contains(&(x - 8)) && down.contains(&(y + 7)));
            // A label with no room is left to the table.
            let free = inside.filter(|&place| near(place, &labels, 16) == 0);
            if let Some(place) = free.min_by_key(|&place| near(place, &points, 11)) {
                labels.push(place);
                let (right, below) = (place.0 - point.0, place.1 - point.1);
                let short = (place.0 - 7 * right.signum(), place.1 - 7 * below.signum());
                canvas.draw(&PathElement::new([point, short], ACCENT))?;
                canvas.draw_text(&label.to_string(), &lettering(ACCENT, HPos::Center), place)?;
            }
        }
        Ok(())
    })
}

/// Escapes against the correct actions let through, as the cut rises, with one cut picked out.
pub(crate) fn cuts(curve: &[(f64, f64)], chosen: Option<usize>, tolerance: f64) -> Svg {
    // Far above the tolerance the curve says nothing, and would flatten the part that does.
    let highest = curve.iter().map(|(_, escapes)| *escapes).fold(tolerance.max(1e-4), f64::max);
    let top = 1.08 * highest.min(5.0 * tolerance.max(1e-3));
    Svg::draw((WIDTH, 290), |canvas| {
        let x = Axis("Correct actions let through", 1.0, percent_exact);
        let mut chart = axes(canvas, 16, [x, Axis("Escape rate", top, percent_exact)])?;
        let band = Rectangle::new([(0.0, 0.0), (1.0, tolerance)], TOLERATED.mix(0.8).filled());
        chart.plotting_area().draw(&band)?;
        chart.plotting_area().draw(&PathElement::new([(0.0, tolerance), (1.0, tolerance)], INK))?;
        let within = curve.iter().copied().take_while(|(_, escapes)| *escapes <= top);
        chart.draw_series(LineSeries::new(within, ACCENT.stroke_width(2)))?;
        let dot = chosen
            .and_then(|at| curve.get(at))
            .map(|point| Circle::new(*point, 5, ACCENT.filled()));
        chart.draw_series(dot).map(drop)
    })
}

/// The chance of a pass against the number of cases, one curve for each true rate.
pub(crate) fn power(curves: &[(String, Vec<(f64, f64)>)], most_cases: f64) -> Svg {
    Svg::draw((WIDTH, 270), |canvas| {
        let x = Axis("Cases in the set", most_cases, |cases| count(cases as u64));
        let mut chart = axes(canvas, 34, [x, Axis("Chance of a pass", 1.0, percent_exact)])?;
        canvas.draw_text("True rate", &lettering(INK, HPos::Left), (4, 11))?;
        let styles =
            [ACCENT.stroke_width(3), INK.stroke_width(1), Tone::Bad.colour().stroke_width(2)];
        for (((name, points), style), left) in curves.iter().zip(styles).zip([70, 174, 278]) {
            chart.draw_series(LineSeries::new(points.iter().copied(), style))?;
            canvas.draw(&PathElement::new([(left, 11), (left + 22, 11)], style))?;
            canvas.draw_text(name, &lettering(SOFT, HPos::Left), (left + 28, 11))?;
        }
        Ok(())
    })
}

/// A bound against how many labels or outcomes it rests on, with the tolerance as a band.
pub(crate) fn falling_bound(points: &[(f64, f64)], tolerance: f64, unit: &'static str) -> Svg {
    let (right, last) = points.last().copied().unwrap_or_default();
    // The first bounds are so high that they would flatten the rest.
    let (right, top) = (1.05 * right.max(1.0), (3.0 * last.max(tolerance)).clamp(1e-4, 1.0));
    Svg::draw((WIDTH, 270), |canvas| {
        let x = Axis(unit, right, |labels| count(labels as u64));
        let mut chart = axes(canvas, 16, [x, Axis("Upper bound", top, percent_exact)])?;
        let area = chart.plotting_area();
        area.draw(&Rectangle::new([(0.0, 0.0), (right, tolerance)], TOLERATED.mix(0.8).filled()))?;
        area.draw(&PathElement::new([(0.0, tolerance), (right, tolerance)], INK))?;
        let shown = points.iter().map(|&(labels, bound)| (labels, bound.min(top)));
        chart.draw_series(LineSeries::new(shown, ACCENT.stroke_width(2)))?;
        let inside = points.iter().filter(|(_, bound)| *bound <= top);
        chart.draw_series(inside.map(|point| Circle::new(*point, 3, ACCENT.filled())))?;
        Ok(())
    })
}

/// How often the verifier is wrong where the actor is wrong, and where it is right.
pub(crate) fn joint_errors(rates: [f64; 2]) -> Svg {
    Svg::draw((WIDTH, 160), |canvas| {
        let right = (1.25 * rates.into_iter().fold(0.01, f64::max)).min(1.0);
        let mut chart = ChartBuilder::on(canvas)
            .margin_left(12)
            .margin_right(24)
            .x_label_area_size(44)
            .build_cartesian_2d(0.0..right, 0.0..2.0)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .axis_style(SOFT)
            .label_style(lettering(SOFT, HPos::Center))
            .axis_desc_style(lettering(INK, HPos::Center))
            .x_labels(6)
            .x_label_formatter(&|value| percent_exact(*value))
            .x_desc("Cases that the verifier gets wrong")
            .draw()?;
        let area = chart.plotting_area();
        for ((rate, actor), y) in rates.into_iter().zip(["wrong", "right"]).zip([1.15, 0.2]) {
            area.draw(&Rectangle::new([(0.0, y), (rate, y + 0.38)], ACCENT.filled()))?;
            let label = format!("Where the actor is {actor}: {}", percent(rate));
            area.draw(&Text::new(label, (0.0, y + 0.57), lettering(INK, HPos::Left)))?;
        }
        Ok(())
    })
}

/// A triangle of correlations between things numbered from 1. Darker is higher.
pub(crate) fn heat_map(size: usize, phi: impl Fn(usize, usize) -> Option<f64>) -> Svg {
    const LEFT: i32 = 44;
    const ROW: i32 = 32;
    let steps = size.saturating_sub(1).max(1) as i32;
    let (column, bottom) = (((WIDTH as i32 - LEFT) / steps).min(72), ROW * steps);
    // The title of the upright axis needs some height.
    let top = (64 - bottom).max(0);
    Svg::draw((WIDTH, (top + bottom + 44) as u32), |canvas| {
        let label = lettering(SOFT, HPos::Center);
        for step in 0..steps {
            let (x, y) = (LEFT + column * step + column / 2, top + ROW * step + ROW / 2);
            canvas.draw_text(&(step + 2).to_string(), &label, (LEFT - 12, y))?;
            canvas.draw_text(&(step + 1).to_string(), &label, (x, top + bottom + 11))?;
            for other in 0..=step {
                let value = phi(other as usize, step as usize + 1);
                // Every shade is light enough for dark text.
                let shade = ACCENT.mix(0.04 + 0.56 * value.unwrap_or(0.0).clamp(0.0, 1.0));
                let x = LEFT + column * other;
                let corners = [(x + 1, y - ROW / 2 + 1), (x + column - 1, y + ROW / 2 - 1)];
                canvas.draw(&Rectangle::new(corners, shade.filled()))?;
                let text = value.map_or("–".to_owned(), |value| format!("{value:.2}"));
                canvas.draw_text(&text, &lettering(BLACK, HPos::Center), (x + column / 2, y))?;
            }
        }
        let title = lettering(INK, HPos::Center);
        canvas.draw_text("Verifier", &title, (LEFT + column * steps / 2, top + bottom + 32))?;
        let upright = title.transform(FontTransform::Rotate270);
        canvas.draw_text("Verifier", &upright, (10, top + bottom / 2))
    })
}
