//! A window's definition, as `OVER` and `WINDOW` give it.

use datafusion::logical_expr::WindowFrameUnits;

use super::Parser;
use crate::Result;
use crate::functions::window::Exclusion;
use crate::syntax::ast::{Frame, FrameBound, Window};

impl Parser<'_> {
    pub(super) fn window(&mut self) -> Result<Window> {
        self.parenthesized(|parser| {
            let named = !matches!(parser.word(0), "partition" | "rows" | "range" | "groups");
            Ok(Window {
                base: named.then(|| parser.optional_name()).flatten(),
                partition_by: parser.list_after("partition by", Self::expr)?,
                order_by: parser.list_after("order by", Self::sort_item)?,
                frame: parser.frame()?,
            })
        })
    }

    fn frame(&mut self) -> Result<Option<Frame>> {
        let at = self.at();
        let Some(units) = self.eat_one_of(&[
            ("rows", WindowFrameUnits::Rows),
            ("range", WindowFrameUnits::Range),
            ("groups", WindowFrameUnits::Groups),
        ]) else {
            return Ok(None);
        };
        let between = self.eat("between");
        let start = self.frame_bound()?;
        let end = if between {
            self.expect("and")?;
            self.frame_bound()?
        } else {
            FrameBound::CurrentRow
        };
        if matches!(
            (&start, &end),
            (FrameBound::UnboundedFollowing, _)
                | (_, FrameBound::UnboundedPreceding)
                | (FrameBound::CurrentRow, FrameBound::Preceding(_))
                | (FrameBound::Following(_), FrameBound::Preceding(_) | FrameBound::CurrentRow)
        ) {
            return Err(error!(WindowingError, "frame cannot end before it starts").at(at));
        }
        let exclusions = [
            ("exclude current row", Exclusion::CurrentRow),
            ("exclude group", Exclusion::Group),
            ("exclude ties", Exclusion::Ties),
            ("exclude no others", Exclusion::NoOthers),
        ];
        let exclude = self.eat_one_of(&exclusions).unwrap_or(Exclusion::NoOthers);
        Ok(Some(Frame { units, start, end, exclude }))
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        if let Some(bound) = self.eat_one_of(&[
            ("unbounded preceding", FrameBound::UnboundedPreceding),
            ("unbounded following", FrameBound::UnboundedFollowing),
            ("current row", FrameBound::CurrentRow),
        ]) {
            return Ok(bound);
        }
        let offset = self.expr()?;
        let precedes = self.expect_one_of(&[("preceding", true), ("following", false)])?;
        Ok(if precedes { FrameBound::Preceding(offset) } else { FrameBound::Following(offset) })
    }
}
