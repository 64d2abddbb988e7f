//! Pictures. Each is drawn at about a phone's width, so that its text is never scaled down far,
//! and tells things apart by position or shape as well as by colour.

pub(crate) mod argument;
pub(crate) mod charts;
pub(crate) mod strips;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::document::{Svg, Tone};

pub(crate) const INK: RGBColor = RGBColor(0x1b, 0x24, 0x30);
pub(crate) const SOFT: RGBColor = RGBColor(0x52, 0x5d, 0x6b);
pub(crate) const RULE: RGBColor = RGBColor(0xd5, 0xda, 0xe1);
const TOLERATED: RGBColor = RGBColor(0xdc, 0xee, 0xe8);
const ACCENT: RGBColor = RGBColor(0x1a, 0x55, 0x90);
/// Plotters divides a font's size by 1.24, so this is 12 pixels.
const FONT_SIZE: f64 = 14.88;

pub(crate) type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(crate) type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

impl Svg {
    /// Plotters escapes all the text that it draws.
    #[expect(clippy::expect_used, reason = "this backend fails only when it writes a file")]
    pub fn draw((width, height): (u32, u32), paint: impl FnOnce(&Canvas) -> Drawn) -> Self {
        let mut markup = String::new();
        paint(&SVGBackend::with_string(&mut markup, (width, height)).into_drawing_area())
            .expect("SVG is written to memory");
        Self { markup: markup.replace('\n', "").replace(" opacity=\"1\"", ""), width }
    }
}

impl Tone {
    /// The same colours as the style sheet's.
    pub(crate) fn colour(self) -> RGBColor {
        match self {
            Self::Good => RGBColor(0x0b, 0x66, 0x51),
            Self::Bad => RGBColor(0xa8, 0x26, 0x1b),
            Self::Open => RGBColor(0x7a, 0x52, 0x00),
            Self::Neutral => ACCENT,
        }
    }
}

/// Text that is centred on its line, and starts, ends or is centred at its position.
pub(crate) fn lettering(colour: RGBColor, anchor: HPos) -> TextStyle<'static> {
    ("sans-serif", FONT_SIZE).into_font().color(&colour).pos(Pos::new(anchor, VPos::Center))
}
