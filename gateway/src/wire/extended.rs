//! The messages of the extended query protocol.

use std::sync::Arc;

use lakegate_sql::types::{Oid, Type};
use lakegate_sql::values::{self, Format};
use lakegate_sql::{Error, Result, Typed, bail};
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete};

use super::request::{Bind, Request, Target};
use super::responder::Responder;

impl Responder {
    /// Answers any message but a simple query, whose statements are watched one by one.
    pub(super) async fn answer(&mut self, request: Request<'_>) -> Result<()> {
        match request {
            Request::Parse { name, text, types } => {
                let text = Arc::from(text);
                self.start(&text);
                let declared = types.into_iter().map(declared_type).collect::<Result<_>>()?;
                Box::pin(self.session.prepare_message(name, text, declared)).await?;
                self.output.send(ParseComplete::new());
            }
            Request::Bind(bind) => {
                self.bind(bind).await?;
                self.output.send(BindComplete::new());
            }
            Request::Describe(target) => self.describe(&target)?,
            Request::Execute { portal: name, limit } => {
                let portal = self.session.portal(name)?;
                let (text, formats) = (Arc::clone(&portal.message), Arc::clone(&portal.formats));
                self.start(&text);
                let shared = Arc::clone(self.session.shared());
                let work = self.session.run_portal(name, limit);
                let outcome = self.output.with_notices(&shared, &text, work).await?;
                self.send_outcome(outcome, &formats, limit).await?;
            }
            Request::Close(target) => {
                match target {
                    Target::Statement(name) => self.session.forget_prepared(name),
                    Target::Portal(name) => _ = self.session.close_portal(name),
                }
                self.output.send(CloseComplete::new());
            }
            Request::FunctionCall => return Err(Error::unsupported("the fast-path function call")),
            Request::Sync => self.publish().await?,
            Request::Query(_) | Request::Flush | Request::CopyData => {}
        }
        Ok(())
    }

    async fn bind(&mut self, bind: Bind<'_>) -> Result<()> {
        let prepared = self.session.prepared(bind.statement)?;
        self.start(&prepared.message);
        let (given, required) = (bind.values.len(), prepared.parameters.len());
        let formats = bind.value_formats.expand(given, "parameters")?;
        if given != required {
            bail!(
                ProtocolViolation,
                "bind message supplies {given} parameters, but prepared statement \"{}\" requires \
                 {required}",
                bind.statement
            );
        }
        self.session.check_bindable(&prepared)?;
        let context = self.session.context()?;
        let decode = |((value, format), ty): ((&Option<&[u8]>, Format), &Type)| match value {
            Some(bytes) => values::constant(bytes, format, ty, &context),
            None => Typed::null(ty.clone()),
        };
        let values = bind.values.iter().zip(formats).zip(&prepared.parameters).map(decode);
        let values = values.collect::<Result<_>>().map_err(Error::without_position)?;
        let formats =
            |columns| bind.result_formats.expand(columns, "result columns").map(Arc::from);
        self.session.bind(bind.portal, &prepared, values, formats).await
    }

    fn describe(&mut self, target: &Target<'_>) -> Result<()> {
        let (parameters, columns, formats) = match target {
            Target::Statement(name) => {
                let prepared = self.session.prepared(name)?;
                let width = prepared.columns.as_ref().map_or(0, |columns| columns.len());
                let oids = prepared.parameters.iter().map(Type::oid).collect();
                (Some(oids), prepared.columns.clone(), vec![Format::Text; width].into())
            }
            Target::Portal(name) => {
                let portal = self.session.portal(name)?;
                (None, portal.columns.clone(), Arc::clone(&portal.formats))
            }
        };
        if columns.is_some() {
            self.session.check_not_failed(None)?;
        }
        if let Some(oids) = parameters {
            self.output.send(ParameterDescription::new(oids));
        }
        match columns {
            Some(columns) => self.output.row_description(&columns, &formats),
            None => self.output.send(NoData::new()),
        }
        Ok(())
    }
}

/// The type that a client gives a parameter, unless it leaves that to the server.
fn declared_type(oid: Oid) -> Result<Option<Type>> {
    match Type::from_oid(oid) {
        Some(Type::Unknown) => Ok(None),
        None if oid != 0 => {
            Err(Error::unsupported(format!("a parameter of the type with OID {oid}")))
        }
        declared => Ok(declared),
    }
}
