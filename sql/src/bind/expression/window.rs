//! `OVER` and `WINDOW`.

use arrow::compute::SortOptions;
use datafusion::logical_expr::{Expr, WindowFrameUnits};
use itertools::Itertools;

use super::fold;
use crate::bind::binder::Binder;
use crate::bind::plan::contains;
use crate::bind::scope::Clause;
use crate::functions::window::{Bound, Exclusion, Window, apply_window};
use crate::syntax::ast::{self, FrameBound, Over};
use crate::types::{Category, Type};
use crate::{Error, Result, Typed};

impl Binder<'_> {
    pub(in crate::bind) fn define_windows(
        &mut self,
        windows: &[(String, ast::Window)],
    ) -> Result<()> {
        for (name, window) in windows {
            let window = self.with_base(window)?;
            if self.scope.windows.insert(name.clone(), window).is_some() {
                bail!(WindowingError, "window \"{name}\" is already defined");
            }
        }
        Ok(())
    }

    fn named_window(&self, name: &str) -> Result<ast::Window> {
        let window = self.scope.windows.get(name).cloned();
        window.ok_or_else(|| error!(UndefinedObject, "window \"{name}\" does not exist"))
    }

    /// A window with what it inherits from the one that it names.
    fn with_base(&self, window: &ast::Window) -> Result<ast::Window> {
        let Some(name) = &window.base else { return Ok(window.clone()) };
        let mut base = self.named_window(name)?;
        if base.frame.is_some() {
            bail!(WindowingError, "cannot copy window \"{name}\" because it has a frame clause");
        }
        if !window.partition_by.is_empty()
            || !(window.order_by.is_empty() || base.order_by.is_empty())
        {
            bail!(
                WindowingError,
                "cannot override the PARTITION BY or ORDER BY clause of window \"{name}\""
            );
        }
        base.order_by.extend(window.order_by.iter().cloned());
        Ok(ast::Window { frame: window.frame.clone(), ..base })
    }

    pub(super) fn over(&mut self, call: Typed, over: &Over, filter: Option<Expr>) -> Result<Typed> {
        let written = match over {
            Over::Named(name) => self.named_window(name)?,
            Over::Window(window) => self.with_base(window)?,
        };
        let mut key = |expr| {
            let key = self.expr(expr).and_then(|key| self.plain(key))?;
            Ok::<_, Error>(self.repeatable(key))
        };
        let partition_by = written.partition_by.iter().map(&mut key).try_collect()?;
        let order_by = written.order_by.iter().map(|item| {
            let options = SortOptions::new(item.descending, item.nulls_first);
            Ok::<_, Error>((key(&item.expr)?, options))
        });
        let mut window = Window {
            partition_by,
            order_by: order_by.try_collect()?,
            units: WindowFrameUnits::Range,
            start: Bound::UnboundedPreceding,
            end: Bound::CurrentRow,
            exclude: Exclusion::NoOthers,
            filter,
        };
        if let Some(frame) = &written.frame {
            (window.units, window.exclude) = (frame.units, frame.exclude);
            window.start = self.frame_bound(&frame.start, &window)?;
            window.end = self.frame_bound(&frame.end, &window)?;
        }
        apply_window(call, &window, self.context)
    }

    fn frame_bound(&mut self, bound: &FrameBound, window: &Window) -> Result<Bound> {
        Ok(match bound {
            FrameBound::UnboundedPreceding => Bound::UnboundedPreceding,
            FrameBound::Preceding(offset) => Bound::Preceding(self.frame_offset(offset, window)?),
            FrameBound::CurrentRow => Bound::CurrentRow,
            FrameBound::Following(offset) => Bound::Following(self.frame_offset(offset, window)?),
            FrameBound::UnboundedFollowing => Bound::UnboundedFollowing,
        })
    }

    fn frame_offset(&mut self, expr: &ast::Expr, window: &Window) -> Result<Typed> {
        let mut offset =
            self.in_clause(Clause::plain("window frames"), |binder| binder.expr(expr))?;
        if offset.expr.any_column_refs() {
            return Err(error!(InvalidColumnReference, "frame offset must not contain variables")
                .at(expr.at));
        }
        if !contains(&offset.expr, |node| matches!(node, Expr::Placeholder(_))) {
            return fold::evaluate(offset, "a window frame");
        }
        // A statement is only being described, so any offset of the right type will do.
        if offset.ty == Type::Unknown {
            let ty = match (window.units, window.order_by.first()) {
                (WindowFrameUnits::Range, Some((key, _)))
                    if key.ty.category() == Category::Numeric =>
                {
                    &key.ty
                }
                (WindowFrameUnits::Range, _) => &Type::Interval,
                _ => &Type::Int8,
            };
            offset = self.coerce(offset, ty)?;
        }
        self.coerce(Typed { ty: Type::Unknown, ..Typed::text("0") }, &offset.ty)
    }
}
