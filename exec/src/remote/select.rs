//! One `SELECT` for a source, clause by clause.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, TableReference};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use lakegate_catalog::Table;
use lakegate_catalog::postgres::{PostgresTable, Snapshot};
use lakegate_sql::types::Type;

/// The size assumed for a view, or a table that was never analysed.
const UNKNOWN_ROWS: u64 = 1000;
/// PostgreSQL's limit on a query's results and keys together.
const MAX_TARGETS: usize = 1664;

/// A value that the source can compute.
#[derive(Clone, Debug)]
pub(super) struct Term {
    /// It needs no parentheses to be an operand. Its collation, if any, is the default or "C".
    pub(super) sql: String,
    /// Its type, there and here.
    pub(super) ty: Type,
}

/// Gives out the names of tables and terms, each once in a plan.
#[derive(Clone, Default)]
pub(super) struct Names {
    tables: usize,
    terms: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Select {
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) is_utf8: bool,
    /// What it can yield, by name. Expressions refer to them as columns.
    pub(super) terms: HashMap<String, Term>,
    pub(super) from: Vec<String>,
    pub(super) conditions: Vec<String>,
    /// The conditions as they were written, in order, since each may guard those that follow.
    pub(super) guards: Vec<String>,
    /// The keys, if it aggregates.
    pub(super) groups: Option<Vec<String>>,
    pub(super) order: Vec<String>,
    pub(super) skip: usize,
    pub(super) fetch: Option<usize>,
    /// A guess, for the order of the joins that run here.
    pub(super) rows: f64,
}

impl Names {
    fn table(&mut self) -> String {
        self.tables += 1;
        format!("t{}", self.tables)
    }

    /// It needs no quotes, and ends in its number.
    fn term(&mut self, hint: &str) -> String {
        self.terms += 1;
        let plain = hint.chars().filter(|c| c.is_ascii_alphabetic() || *c == '_').take(32);
        format!("{}_{}", plain.collect::<String>().to_ascii_lowercase(), self.terms)
    }
}

/// The qualifier of terms. No table's starts with `#`.
pub(super) fn qualifier() -> TableReference {
    TableReference::bare("#remote")
}

/// The names of the terms that some expressions use, oldest first.
pub(super) fn terms_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<String> {
    let names = exprs.into_iter().flat_map(Expr::column_refs).map(|column| column.name.clone());
    names.sorted_by_key(|name| name.rsplit('_').next()?.parse::<usize>().ok()).dedup().collect()
}

/// Always quoted, since the source may reserve words that we do not.
fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Select {
    /// All rows of a table, and the terms for some of its columns.
    pub(super) fn of_table(
        table: &PostgresTable,
        columns: Option<&Vec<usize>>,
        names: &mut Names,
    ) -> (Self, Vec<Expr>) {
        let (schema, name) = (identifier(&table.name.schema), identifier(&table.name.table));
        let alias = names.table();
        let from = format!("{}{schema}.{name} {alias}", if table.is_only { "ONLY " } else { "" });
        let rows = table.estimated_rows().unwrap_or(UNKNOWN_ROWS) as f64;
        let mut select = Self::from(Arc::clone(&table.snapshot), table.is_utf8, from, rows);
        let indexes = columns.cloned().unwrap_or_else(|| (0..table.columns().len()).collect());
        let terms = indexes.into_iter().map(|index| {
            let (column, reading) = (&table.columns()[index], &table.readings[index]);
            let name = identifier(&column.name);
            let sql = format!("{}{alias}.{name}{}", reading.before, reading.after);
            select.add(&column.name, Term { sql, ty: column.ty.clone() }, names)
        });
        let terms = terms.collect();
        (select, terms)
    }

    fn from(snapshot: Arc<Snapshot>, is_utf8: bool, item: String, rows: f64) -> Self {
        Self {
            snapshot,
            is_utf8,
            terms: HashMap::new(),
            from: vec![item],
            conditions: Vec::new(),
            guards: Vec::new(),
            groups: None,
            order: Vec::new(),
            skip: 0,
            fetch: None,
            rows,
        }
    }

    /// Adds a term, and gives the column that stands for it.
    pub(super) fn add(&mut self, hint: &str, term: Term, names: &mut Names) -> Expr {
        let name = names.term(hint);
        self.terms.insert(name.clone(), term);
        Expr::Column(Column::new(Some(qualifier()), name))
    }

    /// Whether it has no clause after `WHERE`, so that any other may still be added.
    pub(super) fn is_open(&self) -> bool {
        self.groups.is_none() && self.order.is_empty() && self.skip == 0 && self.fetch.is_none()
    }

    pub(super) fn is_too_wide(&self) -> bool {
        self.terms.len() + self.order.len() > MAX_TARGETS
    }

    /// The same rows, as a subquery of which these terms are left.
    pub(super) fn nested(self, kept: &[String], names: &mut Names) -> Self {
        let alias = names.table();
        let columns =
            if kept.is_empty() { String::new() } else { format!("({})", kept.join(", ")) };
        let item = format!("({}) {alias}{columns}", self.sql(kept));
        let terms = kept.iter().map(|name| {
            (name.clone(), Term { sql: format!("{alias}.{name}"), ty: self.terms[name].ty.clone() })
        });
        Self { terms: terms.collect(), ..Self::from(self.snapshot, self.is_utf8, item, self.rows) }
    }

    /// The statement that yields these terms.
    pub(super) fn sql(&self, outputs: &[String]) -> String {
        let outputs = outputs.iter().map(|name| self.terms[name].sql.as_str()).collect_vec();
        let mut clauses = vec!["SELECT".to_owned()];
        clauses.extend((!outputs.is_empty()).then(|| outputs.join(", ")));
        let mut list = |keyword: &str, items: &[String], separator: &str| {
            clauses.extend(
                (!items.is_empty()).then(|| format!("{keyword} {}", items.join(separator))),
            );
        };
        list("FROM", &self.from, ", ");
        list("WHERE", &self.conditions, " AND ");
        match &self.groups {
            // With no aggregate left to say so, this keeps the result at one row.
            Some(keys) if keys.is_empty() && outputs.is_empty() => {
                list("GROUP BY", &["()".into()], "")
            }
            keys => list("GROUP BY", keys.as_deref().unwrap_or_default(), ", "),
        }
        list("ORDER BY", &self.order, ", ");
        let bigint = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        clauses.extend(self.fetch.map(|rows| format!("LIMIT {}", bigint(rows))));
        clauses.extend((self.skip > 0).then(|| format!("OFFSET {}", bigint(self.skip))));
        clauses.join(" ")
    }
}
