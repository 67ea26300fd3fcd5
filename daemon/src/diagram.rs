//! Draws a tree as a PNG in the dashboard's colours, and as Mermaid.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use html_escape::encode_text;
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::{self, fontdb};

/// A diagram with more rows would not be legible.
pub(crate) const MAX_ROWS: usize = 500;
const ROW_HEIGHT: usize = 34;
const INDENT: usize = 18;
const MARGIN: usize = 24;
const HEADER_HEIGHT: usize = 76;
/// In pixels: an upper estimate for DejaVu Sans at 13 px.
const CHARACTER_WIDTH: usize = 8;
const TEXT_COLOR: &str = "#14201c";
const MUTED_COLOR: &str = "#59655f";
const LINE_COLOR: &str = "#b9c1bd";

static FONTS: LazyLock<usvg::FontdbResolver> = LazyLock::new(|| {
    let mut fonts = fontdb::Database::new();
    fonts.load_font_source(fontdb::Source::Binary(Arc::new(dejavu::sans::regular())));
    usvg::FontdbResolver::new(|| fonts)
});

/// The content of a tree diagram.
pub(crate) struct TreeDiagram {
    /// The first line.
    pub title: String,
    /// The second line.
    pub caption: String,
    /// Depth first, so that each row follows its parent.
    pub rows: Vec<Row>,
}

/// One node.
pub(crate) struct Row {
    /// The node's label.
    pub label: String,
    /// The node's dotted path.
    pub path: String,
    /// The index of its parent in `rows`.
    pub parent: Option<usize>,
    /// Levels below the first row.
    pub depth: usize,
    /// Its balances, and its state unless that is active.
    pub detail: String,
    /// Whether it can act.
    pub is_active: bool,
}

impl TreeDiagram {
    /// Renders an indented outline. More rows add columns, so that the text keeps its size.
    pub(crate) fn render_png(&self) -> Result<Vec<u8>> {
        let options = usvg::Options { font_family: "DejaVu Sans".into(), ..Default::default() };
        let drawing = usvg::Tree::from_str(
            &self.render_svg()?,
            &options,
            &usvg::Resolvers { font: &*FONTS, ..Default::default() },
        )?;
        let size = drawing.size().to_int_size();
        let mut pixels = Pixmap::new(size.width(), size.height()).context("the picture is too large")?;
        resvg::render(&drawing, Transform::identity(), &mut pixels.as_mut());
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, size.width(), size.height());
        encoder.set_color(png::ColorType::Rgba);
        encoder.set_compression(png::Compression::Fast);
        encoder.write_header()?.write_image_data(pixels.data())?;
        Ok(file)
    }

    /// Renders a flowchart of the first `max_rows` rows.
    pub(crate) fn render_mermaid(&self, max_rows: usize) -> String {
        let node = |(index, row): (usize, &Row)| {
            let edge = row.parent.map(|parent| format!("n{parent} --> ")).unwrap_or_default();
            format!("\n  {edge}n{index}[\"{}<br/>{}\"]", row.label, row.detail)
        };
        let rest =
            (self.rows.len() > max_rows).then(|| format!("\n  more[\"and {} more\"]", self.rows.len() - max_rows));
        ["flowchart LR".to_owned()]
            .into_iter()
            .chain(self.rows.iter().enumerate().take(max_rows).map(node))
            .chain(rest)
            .collect()
    }

    fn render_svg(&self) -> Result<String, std::fmt::Error> {
        let columns = (self.rows.len() as f64 / 12.0).sqrt().round().max(1.0) as usize;
        let per_column = self.rows.len().div_ceil(columns).max(1);
        // A row whose parent is in another column shows its full path.
        let is_joined =
            |index: usize| self.rows[index].parent.filter(|parent| parent / per_column == index / per_column);
        let name = |index: usize| {
            if index > 0 && is_joined(index).is_none() { &self.rows[index].path } else { &self.rows[index].label }
        };
        let needed = |(index, row): (usize, &Row)| {
            row.depth * INDENT + (name(index).len() + row.detail.len()) * CHARACTER_WIDTH + 60
        };
        let column_width =
            self.rows.iter().enumerate().map(needed).max().unwrap_or(0).max(if columns == 1 { 520 } else { 240 });
        let corner = |index: usize| {
            (
                MARGIN + index / per_column * (column_width + MARGIN) + self.rows[index].depth * INDENT,
                HEADER_HEIGHT + index % per_column * ROW_HEIGHT,
            )
        };
        let (width, height) =
            (MARGIN + columns * (column_width + MARGIN), HEADER_HEIGHT + per_column * ROW_HEIGHT + MARGIN / 2);
        let mut svg = format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-size="13" fill="{TEXT_COLOR}">
            <rect width="{width}" height="{height}" fill="#f6f7f6" shape-rendering="crispEdges"/>
            <text x="{MARGIN}" y="36" font-size="18">{}</text><text x="{MARGIN}" y="58" fill="{MUTED_COLOR}">{}</text>"##,
            encode_text(&self.title),
            encode_text(&self.caption),
        );
        for (index, row) in self.rows.iter().enumerate() {
            let ((x, y), span) = (corner(index), column_width - row.depth * INDENT);
            if let Some((left, top)) = is_joined(index).map(corner) {
                write!(
                    svg,
                    r#"<path d="M{}.5 {}V{}.5H{x}" fill="none" stroke="{LINE_COLOR}" shape-rendering="crispEdges"/>"#,
                    left + 9,
                    top + 28,
                    y + 14
                )?;
            }
            let (dot, text_color) = if row.is_active { ("#0b6b57", TEXT_COLOR) } else { ("#b3261e", MUTED_COLOR) };
            write!(
                svg,
                r##"<rect x="{x}.5" y="{y}.5" width="{span}" height="27" rx="6" fill="#fff" stroke="{LINE_COLOR}"/>"##
            )?;
            write!(svg, r#"<circle cx="{}" cy="{}" r="4" fill="{dot}"/>"#, x + 14, y + 14)?;
            write!(
                svg,
                r#"<text x="{}" y="{}" fill="{text_color}">{}</text>"#,
                x + 26,
                y + 19,
                encode_text(name(index))
            )?;
            write!(
                svg,
                r#"<text x="{}" y="{}" fill="{MUTED_COLOR}" text-anchor="end">{}</text>"#,
                x + span - 10,
                y + 19,
                encode_text(&row.detail)
            )?;
        }
        Ok(svg + "</svg>")
    }
}
