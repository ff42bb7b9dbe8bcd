//! Hadoop's patterns for paths, such as `logs/202[34]/{a,b}/*`.

use lakegate_sql::{Result, error};
use regex::Regex;

/// The characters that make a path a pattern.
const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A pattern, in which no wildcard stands for a slash.
#[derive(Debug)]
pub(super) struct Glob(Regex);

impl Glob {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        let regex = translate(pattern).and_then(|it| Regex::new(&format!("^({it})(?:/|$)")).ok());
        let invalid = || error!(InvalidParameterValue, "\"{pattern}\" is not a valid glob");
        regex.map(Self).ok_or_else(invalid)
    }

    /// If a location is a pattern: the folder that holds all of its matches, and the rest of it.
    pub(super) fn split(location: &str) -> Option<(&str, &str)> {
        let slash = location[..location.find(SPECIAL)?].rfind('/')?;
        Some((&location[..slash], &location[slash + 1..]))
    }

    /// The part of `path` that matches: all of it, or a folder on the way.
    pub(super) fn matched<'a>(&self, path: &'a str) -> Option<&'a str> {
        Some(self.0.captures(path)?.get(1)?.as_str())
    }
}

/// The same as a regular expression, which is invalid if a bracket is left open.
fn translate(pattern: &str) -> Option<String> {
    let literal = |mark: char| regex::escape(mark.encode_utf8(&mut [0; 4]));
    let (mut regex, mut marks) = (String::new(), pattern.chars().peekable());
    let (mut open_braces, mut is_in_set) = (0, false);
    while let Some(mark) = marks.next() {
        match mark {
            '\\' => regex += &literal(marks.next()?),
            ']' if is_in_set => {
                is_in_set = false;
                regex += "]&&[^/]]";
            }
            '-' if is_in_set => regex.push('-'),
            _ if is_in_set => regex += &literal(mark),
            '[' => {
                is_in_set = true;
                let is_negated = marks.next_if(|next| matches!(next, '!' | '^')).is_some();
                regex += if is_negated { "[[^" } else { "[[" };
            }
            '*' => regex += "[^/]*",
            '?' => regex += "[^/]",
            '{' => {
                open_braces += 1;
                regex += "(?:";
            }
            ',' if open_braces > 0 => regex.push('|'),
            '}' if open_braces > 0 => {
                open_braces -= 1;
                regex.push(')');
            }
            _ => regex += &literal(mark),
        }
    }
    Some(regex)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        for (pattern, path, matched) in [
            ("*", "a/b", Some("a")),
            ("*.csv", "a/b.csv", None),
            ("a", "ab", None),
            ("a.c", "abc", None),
            ("?/[b-d]", "é/c/e", Some("é/c")),
            ("a[!x]b", "a/b", None),
            ("[^a]", "b", Some("b")),
            ("{a/b,c{1,2}}", "c2/d", Some("c2")),
            ("a,b\\*", "a,b*", Some("a,b*")),
        ] {
            assert_eq!(Glob::new(pattern).unwrap().matched(path), matched, "{pattern}");
        }
        for pattern in ["[a", "{a", "a\\", "[z-a]"] {
            assert!(Glob::new(pattern).is_err(), "{pattern}");
        }
    }
}
