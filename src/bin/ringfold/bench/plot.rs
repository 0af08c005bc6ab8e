//! Bandwidth against size, as SVG.

use std::path::{Path, PathBuf};

use plotters::prelude::*;
use ringfold::{Error, Result};

pub fn parse_path(text: &str) -> Result<PathBuf, &'static str> {
    let is_svg =
        |path: &PathBuf| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    Some(text.into()).filter(is_svg).ok_or("a plot is SVG, so its name must end in .svg")
}

/// Named lines of (bytes, GB/s).
#[derive(Default)]
pub struct Plot(Vec<(String, Vec<(f64, f64)>)>);

impl Plot {
    pub fn add(&mut self, line: String, bytes: usize, bandwidth: f64) {
        // XML has no way to write most control characters.
        let line = line.replace(char::is_control, " ");
        let point = (bytes > 0).then(|| ((bytes as f64).log2(), bandwidth));
        match self.0.iter_mut().find(|known| known.0 == line) {
            Some(known) => known.1.extend(point),
            None => self.0.push((line, Vec::from_iter(point))),
        }
    }

    pub fn write(&self, path: &Path, title: &str) -> Result<()> {
        let mut svg = String::new();
        self.draw(&mut svg, title).map_err(Error::other)?;
        super::files::write(path, svg)
    }

    fn draw(&self, svg: &mut String, title: &str) -> Result<(), DrawingAreaErrorKind<std::io::Error>> {
        let points = || self.0.iter().flat_map(|line| &line.1);
        let least = points().map(|point| point.0).reduce(f64::min).unwrap_or(0.0).floor();
        let greatest = points().map(|point| point.0).fold(least + 1.0, f64::max).ceil();
        let top = points().map(|point| point.1).fold(1e-9, f64::max) * 1.1;
        let area = SVGBackend::with_string(svg, (900, 500)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(title, ("sans-serif", 18))
            .margin(24)
            .x_label_area_size(40)
            .y_label_area_size(56)
            .build_cartesian_2d(least..greatest, 0.0..top)?;
        let size_name = |power: &f64| {
            format!(
                "{} {}",
                1 << (*power as usize % 10),
                ["B", "KiB", "MiB", "GiB", "TiB"][*power as usize / 10]
            )
        };
        let ticks = (greatest - least).min(9.0) as usize + 1;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .x_labels(ticks)
            .x_label_formatter(&size_name)
            .x_desc("size")
            .y_desc("GB/s")
            .draw()?;
        for (index, (name, line)) in self.0.iter().enumerate() {
            let style = Palette99::pick(index).filled().stroke_width(2);
            let series = chart.draw_series(LineSeries::new(line.iter().copied(), style).point_size(3))?;
            series.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperLeft)
            .background_style(WHITE)
            .border_style(BLACK)
            .draw()?;
        area.present()
    }
}
