//! An assurance case as a tree: the case, its claims, and what each rests on or falls to.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::{Canvas, Drawn, INK, SOFT, lettering};
use crate::document::{Svg, Tone};
use crate::prose::printable;

const WIDTH: i32 = 400;
const LINE: i32 = 17;
const PADDING: i32 = 7;
const GAP: i32 = 10;
const INDENT: i32 = 24;
/// Wide letters included, this many fit on a line of a box. The table beside it has the rest.
const LETTERS: usize = 46;

/// One box.
pub(crate) struct Node {
    pub title: String,
    /// Said in a word as well as by its tone.
    pub state: String,
    pub tone: Tone,
    pub lines: Vec<(String, Tone)>,
}

impl Node {
    fn height(&self) -> i32 {
        (self.lines.len() as i32 + 1) * LINE + 2 * PADDING
    }

    fn draw(&self, canvas: &Canvas, left: i32, top: i32) -> Drawn {
        let (corners, colour) =
            ([(left, top), (WIDTH - 2, top + self.height())], self.tone.colour());
        canvas.draw(&Rectangle::new(corners, colour.mix(0.07).filled()))?;
        canvas.draw(&Rectangle::new(
            corners,
            colour.stroke_width(if self.tone == Tone::Good { 1 } else { 2 }),
        ))?;
        let baseline = |line: usize| top + PADDING + LINE / 2 + line as i32 * LINE;
        let title = fitted(&self.title, LETTERS - 4 - self.state.len());
        canvas.draw_text(&title, &lettering(INK, HPos::Left), (left + PADDING, baseline(0)))?;
        canvas.draw_text(
            &self.state.to_uppercase(),
            &lettering(colour, HPos::Right),
            (WIDTH - 2 - PADDING, baseline(0)),
        )?;
        self.lines.iter().enumerate().try_for_each(|(at, (text, tone))| {
            let ink = if *tone == Tone::Neutral { SOFT } else { tone.colour() };
            canvas.draw_text(
                &fitted(text, LETTERS),
                &lettering(ink, HPos::Left),
                (left + PADDING, baseline(at + 1)),
            )
        })
    }
}

fn fitted(text: &str, letters: usize) -> String {
    let text = printable(text);
    if text.chars().count() <= letters {
        text
    } else {
        text.chars().take(letters - 1).chain(['…']).collect()
    }
}

/// The root at the top, and each branch hanging from one trunk, so that it fits a phone.
pub(crate) fn tree(root: &Node, branches: &[Node]) -> Svg {
    let height =
        branches.iter().fold(root.height(), |height, branch| height + GAP + branch.height());
    Svg::draw((WIDTH as u32, height as u32 + 4), |canvas| {
        root.draw(canvas, 2, 2)?;
        let (trunk, mut top) = (INDENT / 2, 2 + root.height());
        let mut joint = top;
        for branch in branches {
            let middle = top + GAP + PADDING + LINE / 2;
            canvas.draw(&PathElement::new(
                [(trunk, joint), (trunk, middle), (INDENT, middle)],
                SOFT,
            ))?;
            branch.draw(canvas, INDENT, top + GAP)?;
            (top, joint) = (top + GAP + branch.height(), middle);
        }
        Ok(())
    })
}
