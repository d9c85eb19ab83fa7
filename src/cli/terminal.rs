//! Text for a person: aligned, coloured on a terminal only, and safe whatever it quotes.

use std::{
    fmt::{Display, Write as _},
    io::{self, IsTerminal, Write as _},
    pin::pin,
    time::{Duration, Instant},
};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use crate::support::{
    clock::Timestamp,
    console::{allows_colour, complain},
    text::printable,
};

const MAX_CELL: usize = 320;
/// Longer than the longest command, which holds a whole connection string.
const MAX_LINE: usize = 1 << 17;
const MAX_DETAIL: usize = 2000;
const COLUMN_GAP: usize = 3;
const FRAME: Duration = Duration::from_millis(250);
/// When standard error is not a terminal, a shorter wait than this prints no progress line.
const WORTH_LOGGING: Duration = Duration::from_secs(2);
const ERASE_LINE: &str = "\r\x1b[K";

pub type Cell = (String, Style);

pub fn plain(text: impl Into<String>) -> Cell {
    (text.into(), Style::new())
}

/// Whether `stream` understands escape sequences.
pub fn is_screen(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Everything on a page has passed through [`printable`].
pub struct Page {
    text: String,
    has_colour: bool,
}

impl Page {
    pub fn for_stdout() -> Self {
        Self { text: String::new(), has_colour: is_screen(&io::stdout()) && allows_colour() }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn line(&mut self, text: &str) {
        self.styled(text, Style::new());
    }

    pub fn styled(&mut self, text: &str, style: Style) {
        self.paint(&printable(text, MAX_LINE), style);
        self.text.push('\n');
    }

    /// A line under a heading.
    pub fn detail(&mut self, text: &str) {
        self.line(&format!("  {}", printable(text, MAX_DETAIL)));
    }

    /// A command to paste.
    pub fn command(&mut self, text: &str) {
        self.styled(&format!("    {text}"), Style::new().bold());
    }

    /// One empty line, unless the page is empty or ends in one.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Leaves out a column that is empty in every row, and a table with no rows.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [Cell; N]>,
    ) {
        let tidy = |(text, style): Cell| (printable(&text, MAX_CELL), style);
        let mut rows: Vec<[Cell; N]> = rows.into_iter().map(|row| row.map(tidy)).collect();
        let is_used = |column: &usize| rows.iter().any(|row| !row[*column].0.is_empty());
        let columns: Vec<usize> = (0..N).filter(is_used).collect();
        let Some((&last, leading)) = columns.split_last() else { return };
        for (text, _) in rows.iter_mut().flatten().filter(|(text, _)| text.is_empty()) {
            text.push('-');
        }
        rows.insert(0, headings.map(|heading| (heading.to_owned(), Style::new().dimmed())));
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].0.width()).max().unwrap_or(0)
        });
        self.gap();
        for row in &rows {
            for &column in leading {
                let (text, style) = &row[column];
                self.paint(text, *style);
                self.text.push_str(&" ".repeat(widths[column] - text.width() + COLUMN_GAP));
            }
            self.paint(&row[last].0, row[last].1);
            self.text.push('\n');
        }
    }

    fn paint(&mut self, text: &str, style: Style) {
        let style = if self.has_colour { style } else { Style::new() };
        let _ = write!(self.text, "{style}{text}{style:#}");
    }
}

/// An age in kubectl's style, such as `5m`. It is never negative, even if the local clock is behind
/// the controller's.
pub fn age(at: Timestamp, now: Timestamp) -> String {
    let age = now - at;
    match age.num_seconds() {
        seconds @ ..120 => format!("{}s", seconds.max(0)),
        120..7200 => format!("{}m", age.num_minutes()),
        7200..172_800 => format!("{}h", age.num_hours()),
        _ => format!("{}d", age.num_days()),
    }
}

/// Says on standard error what `work` waits for: a running clock on a terminal, else one line.
pub async fn with_progress<T>(activity: impl Display, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    if !is_screen(&io::stderr()) {
        if let Ok(output) = tokio::time::timeout(WORTH_LOGGING, &mut work).await {
            return output;
        }
        complain(&format!("{activity}..."));
        return work.await;
    }
    let (began, _line) = (Instant::now(), ErasedOnDrop);
    loop {
        if let Ok(output) = tokio::time::timeout(FRAME, &mut work).await {
            return output;
        }
        let _ = write!(io::stderr(), "{ERASE_LINE}{activity}... {}s", began.elapsed().as_secs());
    }
}

struct ErasedOnDrop;

impl Drop for ErasedOnDrop {
    fn drop(&mut self) {
        let _ = write!(io::stderr(), "{ERASE_LINE}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_past_wide_and_escaped_text_and_an_empty_one_is_left_out() {
        let mut page = Page { text: String::new(), has_colour: false };
        let rows = [["東京", "", "x"], ["\x1b", "", ""]].map(|row| row.map(plain));
        page.table(["A", "B", "C"], rows);
        assert_eq!(page.into_text(), "A        C\n東京     x\n\\u{1b}   -\n");
    }
}
