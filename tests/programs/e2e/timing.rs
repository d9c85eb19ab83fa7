//! When a pod's file came to hold a string, by the node's clock, so that polling adds nothing.

use chrono::{DateTime, Utc};

use crate::namespace::Namespace;

/// Waits for up to `$0` tenths of a second until each further file holds `$1`, and prints when it was made.
const SCRIPT: &str = r#"
left=$0 string=$1; shift
for file; do
    while ! grep -qxF "$string" "$file" && [ $((left -= 1)) -gt 0 ]; do sleep 0.1; done
    grep -qxF "$string" "$file" && stat --dereference --format=%.9Z "$file" || echo stale
done"#;

/// `None` for a file that does not hold `string` within `seconds`.
pub fn written<const N: usize>(
    namespace: &Namespace,
    [pod, container]: [&str; 2],
    files: [&str; N],
    string: &str,
    seconds: u32,
) -> [Option<DateTime<Utc>>; N] {
    let tenths = (seconds * 10).to_string();
    let exec = ["exec", pod, "-c", container, "--", "sh", "-c", SCRIPT, &tenths, string];
    let output = namespace.kubectl(&[&exec[..], &files].concat());
    output.lines().map(stamp).collect::<Vec<_>>().try_into().unwrap()
}

/// From `date +%s.%N`.
pub fn stamp(text: &str) -> Option<DateTime<Utc>> {
    Some(DateTime::parse_from_str(text, "%s%.9f").ok()?.to_utc())
}

/// Seconds; `None` for a file that stayed stale.
#[derive(Default)]
pub struct Delays(Vec<Option<f64>>);

impl Delays {
    pub fn record(&mut self, from: DateTime<Utc>, to: Option<DateTime<Utc>>) {
        self.0.push(to.map(|to| (to - from).as_seconds_f64()));
    }

    pub fn stale(&self) -> usize {
        self.0.iter().filter(|it| it.is_none()).count()
    }

    pub fn summary(&self) -> String {
        let mut seconds: Vec<_> = self.0.iter().flatten().copied().collect();
        seconds.sort_by(f64::total_cmp);
        let stale = format!("{} of {} stayed stale", self.stale(), self.0.len());
        let Some(last) = seconds.len().checked_sub(1) else { return stale };
        let median = seconds[last / 2].midpoint(seconds[last.div_ceil(2)]);
        format!("median {median:.2} s, worst {:.2} s; {stale}", seconds[last])
    }
}
